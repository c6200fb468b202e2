"""Run a classifier over samples, clean or with views corrupted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.errors import is_out_of_memory
from viewfuse.inference.classifier import Classifier
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.views import ViewLoader, in_chunks, load_ahead

MISSING = "missing"
Compute = Callable[[Rows, list[Tensor]], Sequence[Tensor]]


class Corruption(NamedTuple):
    name: str
    """`MISSING`, or one of the views' `corruptions`."""
    views: tuple[str, ...]
    amount: float | None = None


CLEAN = Corruption(MISSING, ())


class Predictions(NamedTuple):
    logits: Tensor
    features: Tensor


def feature_chunks(
    model: Classifier,
    loaders: Sequence[ViewLoader],
    chunks: list[Rows],
    runtime: Runtime,
    corruption: Corruption = CLEAN,
) -> Iterator[tuple[Rows, list[Tensor]]]:
    """Each view's features, one chunk at a time, so that memory does not grow with the data."""
    altered = () if corruption.name == MISSING else corruption.views
    loaders = [replace(x, cached=None) if x.view.name in altered else x for x in loaders]

    @torch.no_grad()
    def features_of(loader: ViewLoader, batch: Tensor, first_row: int) -> Tensor:
        if loader.view.name not in corruption.views:
            return loader.features(batch)
        if corruption.name == MISSING:
            return torch.zeros_like(loader.features(batch))
        corrupt = partial(loader.view.corrupt, corruption=corruption.name, amount=corruption.amount)
        with runtime.seeded(corruption, loader.view.name, first_row):
            return loader.features(batch, corrupt=corrupt)

    for rows, batches in load_ahead(loaders, chunks):
        pairs = zip(loaders, batches, strict=True)
        yield rows, [features_of(*pair, int(rows[0])).to(model.dtype) for pair in pairs]


def in_pieces_if_needed[T](
    compute: Callable[[Rows, list[Tensor]], T], rows: Rows, features: list[Tensor]
) -> list[tuple[Rows, T]]:
    """The rows with their result, in halves or smaller pieces if the device lacks the memory."""
    try:
        with torch.no_grad():
            return [(rows, compute(rows, features))]
    except RuntimeError as error:
        if len(rows) == 1 or not is_out_of_memory(error):
            raise
    return [
        piece
        for half in (slice(len(rows) // 2), slice(len(rows) // 2, None))
        for piece in in_pieces_if_needed(compute, rows[half], [x[half] for x in features])
    ]


def map_samples(
    compute: Compute,
    model: Classifier,
    loaders: Sequence[ViewLoader],
    rows: Rows,
    runtime: Runtime,
    corruption: Corruption = CLEAN,
    progress: Progress | None = None,
) -> list[Tensor]:
    """Call `compute` with each chunk's rows and features, and join its results on the CPU.

    Processes take whole chunks in turn, so that their number does not change the result.
    """
    chunks, processes = in_chunks(rows, model.views, not runtime.on_cpu), runtime.world_size
    local_chunks, results = chunks[runtime.rank :: processes], []
    with (progress or Progress()).task("Classifying", sum(map(len, local_chunks))) as advance:
        for chunk, features in feature_chunks(model, loaders, local_chunks, runtime, corruption):
            pieces = [result for _, result in in_pieces_if_needed(compute, chunk, features)]
            results.append([torch.cat(parts).cpu() for parts in zip(*pieces, strict=True)])
            advance(len(chunk))
    by_process = runtime.gather(results)
    ordered = [by_process[i % processes][i // processes] for i in range(len(chunks))]
    return list(map(torch.cat, zip(*ordered, strict=True)))


def predict(
    model: Classifier,
    loaders: Sequence[ViewLoader],
    rows: Rows,
    runtime: Runtime,
    corruption: Corruption = CLEAN,
    progress: Progress | None = None,
) -> Predictions:
    def classify(_: Rows, features: list[Tensor]) -> list[Tensor]:
        output = model.classify(features)
        return [output.logits, output.features.to(model.dtype)]

    return Predictions(*map_samples(classify, model, loaders, rows, runtime, corruption, progress))
