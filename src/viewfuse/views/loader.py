"""Serve a view's features by the batch, for training and for prediction alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from viewfuse.data import Rows, ViewData
from viewfuse.runtime import to_device
from viewfuse.views.augmentation import Warp
from viewfuse.views.base import View
from viewfuse.views.decoding import Batches
from viewfuse.views.preprocessor import Preprocessor

CPU_CHUNK_NUMBERS = 2_000_000  # small enough for a processor's cache
LARGE_CHUNK_NUMBERS = 16_000_000
ENCODER_CHUNK_NUMBERS = 6_000_000  # enough images to keep every core busy
MAX_CHUNK_ROWS = 1024


def in_chunks(rows: Rows, views: Sequence[View], large: bool) -> list[Rows]:
    """Batches for passes without gradients. Accelerators and plain sums want `large` ones."""
    numbers = LARGE_CHUNK_NUMBERS if large else CPU_CHUNK_NUMBERS
    if not large and any(view.encoder_mode == "frozen" for view in views):
        numbers = ENCODER_CHUNK_NUMBERS
    size = min(max(numbers // max(view.sample_cost for view in views), 1), MAX_CHUNK_ROWS)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass(frozen=True)
class ViewLoader:
    view: View
    preprocessor: Preprocessor
    data: ViewData
    raw: Batches
    device: torch.device
    cached: Batches | None = None
    """The output of the preprocessor's `encode` step, if the job keeps that."""

    def load(self, rows: Rows) -> Tensor:
        """The slow part, which uses no randomness and so may run ahead in another thread."""
        return (self.cached or self.raw)(rows)

    def encode(
        self, raw: Tensor, corrupt: Callable[[Tensor], Tensor] | None = None, repair: bool = True
    ) -> Tensor:
        scaled = self.preprocessor.scale(to_device(self.view.for_device(raw), self.device))
        scaled = corrupt(scaled) if corrupt else scaled
        return self.preprocessor.encode(self.preprocessor.repair(scaled) if repair else scaled)

    def features(
        self,
        batch: Tensor,
        warp: Warp | None = None,
        corrupt: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """From what `load` gave to what a learner reads. Only a training step gives a `warp`."""
        if self.cached:
            encoded = to_device(batch, self.device)
        else:
            encoded = self.encode(batch, corrupt, repair=warp is None)
        return self.view.augment(self.preprocessor.finish(encoded), warp)

    def fit(
        self, step: nn.Module, rows: Rows, before: Callable[[Tensor], Tensor], *labels: Tensor
    ) -> None:
        """Fit one of the preprocessor's steps, whose input is `before` of the loaded batches."""

        def chunks() -> Iterator[Tensor]:
            for chunk in in_chunks(rows, [self.view], large=True):
                yield before(self.view.for_device(self.load(chunk)).to(self.device)).cpu()

        if (fit := getattr(step, "fit", None)) is not None:
            step.cpu()  # statistics need float64, which not every device has
            fit(chunks, *labels)
            step.to(self.device)

    def thumbnail(self, row: int) -> Image.Image | None:
        return self.view.thumbnail(self.raw(np.array([row]))[0].numpy())


def load_ahead(
    loaders: Sequence[ViewLoader], batches: Iterable[Rows]
) -> Iterator[tuple[Rows, list[Tensor]]]:
    """Load each batch, decoding the next one's files while the caller works."""

    def load(rows: Rows) -> tuple[Rows, list[Tensor]]:
        return rows, [loader.load(rows) for loader in loaders]

    if not any(loader.data.needs_decoding and not loader.cached for loader in loaders):
        yield from map(load, batches)
        return
    with ThreadPoolExecutor(1) as worker:
        pending = None
        for rows in batches:
            ready, pending = pending, worker.submit(load, rows)
            if ready:
                yield ready.result()
        if pending:
            yield pending.result()
