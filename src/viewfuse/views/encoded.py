"""Run a view's slow encoder once for a whole job, and keep its output at hand."""

import math
import tempfile
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
import torch

from viewfuse.data import Rows
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.views.loader import ViewLoader, in_chunks, load_ahead


def _room_for(shape: tuple[int, ...], memory: float) -> Any:
    """In memory, or else in a temporary file."""
    if 4 * math.prod(shape) <= memory:
        return np.empty(shape, np.float32)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=shape).view(np.ndarray)


@torch.no_grad()
def with_encoded_rows(
    loader: ViewLoader, rows: Rows, memory: float, runtime: Runtime, progress: Progress
) -> ViewLoader:
    """A loader for `rows` that starts from the encoder's output, if its view is slow.

    Processes take chunks in turn and swap them at once, so that none waits long for another.
    """
    if not loader.view.caches_features:
        return loader
    chunks, values = in_chunks(rows, [loader.view], large=not runtime.on_cpu), None
    positions = np.full(len(loader.data), len(rows))  # out of range, for a row that is not listed
    positions[rows] = np.arange(len(rows))
    own = load_ahead([loader], chunks[runtime.rank :: runtime.world_size])
    encoded = (loader.encode(batch).float().cpu().numpy() for _, (batch,) in own)
    with progress.task(f"Encoding {loader.view.name}", len(rows)) as advance:
        for turn in batched(chunks, runtime.world_size, strict=False):
            for chunk, part in zip(turn, runtime.gather(next(encoded, None)), strict=False):
                assert part is not None
                if values is None:
                    values = _room_for((len(rows), *part.shape[1:]), memory)
                values[positions[chunk]] = part
                advance(len(chunk))
    kept: Any = values
    return replace(loader, cached=lambda wanted: torch.from_numpy(kept[positions[wanted]]))
