"""What each expert is asked to learn, and how it reads its input in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.data import Rows

CHUNK_CELLS, MAX_CHUNK_ROWS = 2_000_000, 2048
NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class Task:
    """Some training rows. An expert fits one model without each fold, and a last on all rows."""

    rows: Rows
    labels: Tensor
    weights: Tensor
    folds: Tensor
    """Each row's fold, or `NEVER_HELD_OUT`."""
    fold_count: int
    prior: Tensor
    """Each class's share of the weights, over all training rows."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Tensor | slice) -> Self:
        rows = self.rows[index if isinstance(index, slice) else index.numpy()]
        labels, weights, folds = self.labels[index], self.weights[index], self.folds[index]
        return replace(self, rows=rows, labels=labels, weights=weights, folds=folds)

    def fold(self, number: int) -> Self:
        return self.take(self.folds == number)

    def as_one_fold(self) -> Self:
        return replace(self, folds=torch.zeros_like(self.folds), fold_count=1)

    def sample(self, limit: int) -> Self:
        """At most about `limit` rows. Rare classes keep all of theirs, and the weights make up for
        what the others lose.
        """
        if len(self) <= limit:
            return self
        sizes = torch.bincount(self.labels, minlength=len(self.prior))
        caps = torch.arange(1, limit + 1)
        totals = torch.minimum(caps[:, None], sizes).sum(1)
        cap = 1 + int((totals < limit).sum())  # the least number per class that fills the limit
        chance = (cap / sizes).clamp_max(1)[self.labels]
        is_kept = torch.rand(len(self)) < chance
        weights = self.weights / chance
        return replace(self, weights=weights / weights[is_kept].mean()).take(is_kept)

    @cached_property
    def targets(self) -> Tensor:
        """(rows, classes): one-hot labels, centred, and scaled so that rare classes count."""
        indicators = F.one_hot(self.labels, len(self.prior))
        return (indicators - self.prior) / self.prior.sqrt()

    @cached_property
    def model_weights(self) -> Tensor:
        """(models, rows): each row's weight in each fold's model, and last in the final one."""
        return self.weights * (self.folds != torch.arange(self.fold_count + 1)[:, None])

    def skill(self, scores: Tensor) -> Tensor:
        """Of (candidates, rows, classes) held-out scores: their correlation with the targets, in
        standard errors.
        """
        weighted = scores * self.weights[:, None]
        agreement = (weighted * self.targets).sum((1, 2))
        size = (weighted * scores).sum((1, 2)) * max(len(self.prior) - 1, 1)
        return agreement / size.clamp_min(1e-20).sqrt()


@dataclass(frozen=True)
class Matrix:
    """A row of `width` numbers for each sample, computed on request."""

    load: Callable[[Rows], Tensor]
    width: int

    def chunks(self, task: Task) -> Iterator[tuple[Tensor, Task]]:
        size = min(max(CHUNK_CELLS // self.width, 16), MAX_CHUNK_ROWS)
        for start in range(0, len(task), size):
            part = task.take(slice(start, start + size))
            yield self.load(part.rows), part

    def _collect(self, task: Task, width: int, of_chunk: Callable[[Tensor], Tensor]) -> Tensor:
        """Into one tensor, since a list of small results would keep freed chunks from reuse."""
        result, done = torch.empty(len(task), width), 0
        for values, part in self.chunks(task):
            result[done : done + len(part)] = of_chunk(values)
            done += len(part)
        return result

    def read(self, task: Task, columns: Tensor | None = None) -> Tensor:
        """All of the task's rows at once."""
        if columns is None:
            return self._collect(task, self.width, lambda values: values)
        return self._collect(task, len(columns), lambda values: values[:, columns])

    def row_powers(self, task: Task) -> Tensor:
        """Each row's mean square."""
        return self._collect(task, 1, lambda values: values.square().mean(1, keepdim=True))[:, 0]

    def kept(self, task: Task) -> Matrix:
        """The same for the task's rows, but computed only once."""
        values, places = self.read(task), np.zeros(task.rows.max() + 1, dtype=np.intp)
        places[task.rows] = np.arange(len(task))
        return Matrix(
            lambda rows: values.index_select(0, torch.from_numpy(places[rows])), self.width
        )
