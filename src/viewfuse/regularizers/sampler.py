"""Batches in which every sample has others of its class, for Min-Max with many classes."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.utils.data import Sampler


class BalancedBatchSampler(Sampler[list[int]]):
    """A `batch_sampler` that fills batches with runs of same-class samples.

    An epoch holds every sample exactly once, and spreads each class evenly over its batches. Each
    iteration shuffles anew.

    Parameters
    ----------
    labels : Tensor or sequence of int
        Each sample's class.
    batch_size : int
    per_class : int, default 6
        The length of a run of same-class samples.
    seed : int, default 0
    rank, world_size : int
        With several processes, this one's number and their count. A few batches then repeat, so
        that all take the same number of steps.

    Examples
    --------
    >>> import viewfuse as vf
    >>> sampler = vf.BalancedBatchSampler(torch.arange(60) % 10, batch_size=12)
    >>> [len(batch) for batch in sampler]
    [12, 12, 12, 12, 12]
    """

    def __init__(
        self,
        labels: Tensor | Sequence[int],
        batch_size: int,
        per_class: int = 6,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        if not 1 <= per_class <= batch_size:
            raise ValueError(f"per_class must be from 1 to batch_size; got {per_class}")
        if not 0 <= rank < world_size:
            raise ValueError(f"rank must be from 0 to world_size - 1; got {rank}")
        _, self._classes, self._sizes = (
            torch.as_tensor(labels).cpu().unique(return_inverse=True, return_counts=True)
        )
        self.batch_size, self.per_class, self.seed = batch_size, per_class, seed
        self.rank, self.world_size, self.epoch = rank, world_size, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self._classes) // (self.batch_size * self.world_size))

    def __iter__(self) -> Iterator[list[int]]:
        generator = torch.Generator().manual_seed(self.seed * 1_000_003 + self.epoch)
        self.epoch += 1
        shuffled = torch.randperm(len(self._classes), generator=generator)
        classes, by_class = self._classes[shuffled].sort(stable=True)
        place = torch.arange(len(classes)) - (self._sizes.cumsum(0) - self._sizes)[classes]
        runs = (self._sizes // self.per_class).clamp_min(1)
        run = place * runs[classes] // self._sizes[classes]
        # A class's i-th run lands at a random point in the i-th stretch of the epoch.
        jitter = torch.rand(int(runs.sum()), generator=generator, dtype=torch.float64)
        moment = (run + jitter[(runs.cumsum(0) - runs)[classes] + run]) / runs[classes]
        batches = shuffled[by_class][moment.argsort(stable=True)].split(self.batch_size)
        for step in range(len(self)):
            yield batches[(step * self.world_size + self.rank) % len(batches)].tolist()
