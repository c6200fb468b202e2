"""Run a classifier over samples, clean or with views corrupted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.inference.classifier import Classifier
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.views import ViewLoader, in_chunks, load_ahead

MISSING = "missing"


class Corruption(NamedTuple):
    name: str
    """`MISSING`, or one of the views' `corruptions`."""
    views: tuple[str, ...]
    amount: float | None = None


CLEAN = Corruption(MISSING, ())


class Predictions(NamedTuple):
    logits: Tensor
    features: Tensor
    view_logits: Tensor
    """(samples, views, classes) from each view alone, for the views named in `explain`."""
    contributions: Tensor
    """(samples, views), likewise."""


def _explain(
    model: Classifier, features: list[Tensor], logits: Tensor, names: Sequence[str]
) -> tuple[Tensor, Tensor]:
    """Each named view's logits alone, and its contribution: how far the predicted class's log-odds
    fall without the view, as a share of the falls for all of those.
    """
    if len(features) == 1:
        return logits[:, None], logits.new_ones(len(logits), 1)
    predicted, views = logits.argmax(1, keepdim=True), set(range(len(features)))
    named = [number for number, view in enumerate(model.views) if view.name in names]

    def logits_from(kept: set[int]) -> Tensor:
        masked = [x if view in kept else torch.zeros_like(x) for view, x in enumerate(features)]
        return model.classify(masked).logits

    def log_odds(scores: Tensor) -> Tensor:
        rest = scores.scatter(1, predicted, -torch.inf).logsumexp(1)
        return scores.gather(1, predicted)[:, 0] - rest

    alone = torch.stack([logits_from({view}) for view in named], 1)
    falls = [log_odds(logits) - log_odds(logits_from(views - {view})) for view in named]
    present = torch.stack([features[view].flatten(1).any(1) for view in named], 1)
    support = (torch.stack(falls, 1).clamp_min(0) + 1e-6) * present
    return alone, support / support.sum(1, keepdim=True).clamp_min(1e-12)


def predict_chunks(
    model: Classifier,
    loaders: Sequence[ViewLoader],
    chunks: list[Rows],
    runtime: Runtime,
    corruption: Corruption = CLEAN,
    explain: Sequence[str] = (),
) -> Iterator[tuple[Rows, Predictions]]:
    """One chunk at a time, so that memory does not grow with the data."""
    altered = () if corruption.name == MISSING else corruption.views
    loaders = [replace(x, cached=None) if x.view.name in altered else x for x in loaders]
    loaders = [loader.in_precision_of(runtime) for loader in loaders]
    dtype = model.temperature.dtype

    def features_of(loader: ViewLoader, batch: Tensor, first_row: int) -> Tensor:
        if loader.view.name not in corruption.views:
            return loader.features(batch)
        if corruption.name == MISSING:
            return torch.zeros_like(loader.features(batch))
        corrupt = partial(loader.view.corrupt, corruption=corruption.name, amount=corruption.amount)
        with runtime.seeded(corruption, loader.view.name, first_row):
            return loader.features(batch, corrupt=corrupt)

    for rows, batches in load_ahead(loaders, chunks):
        with torch.no_grad():
            pairs = zip(loaders, batches, strict=True)
            features = [features_of(*pair, int(rows[0])).to(dtype) for pair in pairs]
            with runtime.autocast():
                logits, fused, *_ = model.classify(features)
                unexplained = logits[:, None][:, :0], logits[:, :0]
                explained = _explain(model, features, logits, explain) if explain else unexplained
        yield rows, Predictions(*(part.to("cpu", dtype) for part in (logits, fused, *explained)))


def predict(
    model: Classifier,
    loaders: Sequence[ViewLoader],
    rows: Rows,
    runtime: Runtime,
    corruption: Corruption = CLEAN,
    explain: Sequence[str] = (),
    progress: Progress | None = None,
) -> Predictions:
    """Processes take whole chunks in turn, so that their number does not change the result."""
    chunks, processes = in_chunks(rows, model.views, not runtime.on_cpu), runtime.world_size
    local_chunks, results = chunks[runtime.rank :: processes], []
    predicted = predict_chunks(model, loaders, local_chunks, runtime, corruption, explain)
    with (progress or Progress()).task("Classifying", sum(map(len, local_chunks))) as advance:
        for chunk, result in predicted:
            results.append(result)
            advance(len(chunk))
    by_process = runtime.gather(results)
    ordered = [by_process[i % processes][i // processes] for i in range(len(chunks))]
    return Predictions(*map(torch.cat, zip(*ordered, strict=True)))
