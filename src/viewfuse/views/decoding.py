"""Decode a view's files into raw batches, in worker threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewfuse.data import Rows

Batches = Callable[[Rows], Tensor]
"""Gives those rows as one tensor, from memory or from disk."""
DECODING_THREADS = min(os.cpu_count() or 1, 16)


class DecodedBatches:
    """Keeps what it has decoded, if all samples fit in `memory` bytes.

    `blank` is one sample that lacks the view.
    """

    def __init__(
        self, decode: Callable[[Any], NDArray[Any]], items: Any, blank: NDArray[Any], memory: float
    ) -> None:
        self.decode, self.items, self.blank = decode, items, blank
        fits = len(items) * blank.nbytes <= memory
        self.kept = np.empty((len(items), *blank.shape), blank.dtype) if fits else None
        self.is_kept = np.zeros(len(items), dtype=bool)

    def _decode_rows(self, rows: Rows) -> NDArray[Any]:
        batch = np.repeat(self.blank[None], len(rows), axis=0)

        def fill(index: int) -> None:
            if (item := self.items[rows[index]]) is not None:
                sample = self.decode(item)
                batch[index, : len(sample)] = sample  # a sample may fill only its first slots

        with ThreadPoolExecutor(DECODING_THREADS) as workers:
            list(workers.map(fill, range(len(rows))))
        return batch

    def __call__(self, rows: Rows) -> Tensor:
        if self.kept is None:
            return torch.from_numpy(self._decode_rows(rows))
        if len(new_rows := rows[~self.is_kept[rows]]):
            self.kept[new_rows] = self._decode_rows(new_rows)
            self.is_kept[new_rows] = True
        return torch.from_numpy(self.kept[rows])
