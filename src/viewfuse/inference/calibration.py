"""Predictions on held-out training rows, and the promises that they allow: conformal sets of
labels, and thresholds for a sensitivity or a specificity.

A promise holds when a new sample is scored just as the held-out ones are. So a sample that lacks
views is scored by pooling the predictions of the views that it has, and the held-out rows are
scored again from those same views.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.inference.view_parts import log_odds, tested_views

MAX_ROWS, MIN_ROWS, MAX_CELLS = 5000, 500, 2_000_000
MIN_SAME_GROUPS = 30
TIE = 1e-5  # scores that are equal but for rounding


class HeldOutLogits(NamedTuple):
    """From models that were not fitted on these training rows."""

    rows: Rows
    logits: Tensor
    alone: Tensor
    """(rows, tested views, classes)."""


def calibration_sample(count: int, views: int, classes: int) -> Rows:
    """Which of `count` held-out rows to keep, so that a run stays small."""
    limit = np.clip(MAX_CELLS // (len(tested_views(views)) * classes), MIN_ROWS, MAX_ROWS)
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


def groups_needed(share: float) -> int:
    """The fewest held-out samples, or groups of them, that can promise `share`."""
    return math.ceil(round(share / (1 - share), 4))


def _lower_bound(scores: Tensor, groups: Tensor, share: float) -> float:
    """A score from a new group reaches it with a probability of at least `share`. Each group
    counts once, after Lee, Barber and Willett, and so does the new one.
    """
    _, codes, sizes = groups.unique(return_inverse=True, return_counts=True)
    ordered, order = scores.sort()
    below = torch.cat([torch.ones(1), 1 / sizes[codes[order]].double()]).cumsum(0)[:-1]
    allowed = ordered[below <= (len(sizes) + 1) * (1 - share) + 1e-6]
    return allowed[-1].item() if len(allowed) else -math.inf


def _log_probability(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.log_softmax(1).gather(1, labels[:, None])[:, 0]


@dataclass(frozen=True)
class Calibration:
    """It holds no id and no feature. In its methods, `logits`, `alone` and `present` are those of
    new samples, and a `label` of None means any class.
    """

    logits: Tensor
    alone: Tensor
    present: Tensor
    """(rows, views)."""
    labels: Tensor
    groups: Tensor
    log_prior: Tensor

    def _of_class(self, label: int | None) -> Tensor:
        return self.labels >= 0 if label is None else self.labels == label

    def group_count(self, label: int | None) -> int:
        return len(self.groups[self._of_class(label)].unique())

    def _pooled(self, logits: Tensor, alone: Tensor, present: Tensor, pattern: Tensor) -> Tensor:
        """Logits from the views of the `pattern`."""
        if pattern.all():
            return logits.double()
        used = (present & pattern)[:, tested_views(len(pattern)), None]
        evidence = ((alone.double() - self.log_prior) * used).sum(1)
        return self.log_prior + evidence / used.sum(1).clamp_min(1).sqrt()

    def _like(self, pattern: Tensor, label: int | None, share: float) -> Tensor:
        """The rows to calibrate on. Which views a sample lacks can say much about it, so first
        come those with just the same views, and then those with more.
        """
        rows, needed = self._of_class(label), groups_needed(share)
        same, more = (self.present == pattern).all(1), self.present[:, pattern].all(1)
        for like, enough in ((rows & same, max(needed, MIN_SAME_GROUPS)), (rows & more, needed)):
            if len(self.groups[like].unique()) >= enough:
                return like
        return rows

    def _bound(self, pattern: Tensor, label: int | None, share: float) -> float:
        """On the true class's log-probability, or on the log-odds of a `label`."""
        like = self._like(pattern, label, share)
        logits = self._pooled(self.logits[like], self.alone[like], self.present[like], pattern)
        scores = (_log_probability if label is None else log_odds)(logits, self.labels[like])
        return _lower_bound(scores, self.groups[like], share)

    def _by_pattern(
        self, logits: Tensor, alone: Tensor, present: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each pattern of present views, which new samples have it, and their logits from it."""
        patterns, numbers = present.unique(dim=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            new = numbers == number
            yield pattern, new, self._pooled(logits[new], alone[new], present[new], pattern)

    def label_sets(self, logits: Tensor, alone: Tensor, present: Tensor, coverage: float) -> Tensor:
        """(samples, classes) flags. A set always has the most probable class."""
        sets = torch.arange(logits.shape[1]) == logits.argmax(1, keepdim=True)
        for pattern, new, pooled in self._by_pattern(logits, alone, present):
            sets[new] |= pooled.log_softmax(1) >= self._bound(pattern, None, coverage) - TIE
        return sets

    def catches(
        self, logits: Tensor, alone: Tensor, present: Tensor, label: int, share: float
    ) -> Tensor:
        """Which samples to call `label`, so as to catch that `share` of its true samples."""
        called = torch.zeros(len(logits), dtype=torch.bool)
        for pattern, new, pooled in self._by_pattern(logits, alone, present):
            odds = log_odds(pooled, torch.full((len(pooled),), label))
            called[new] = odds >= self._bound(pattern, label, share) - TIE
        return called

    def threshold(self, label: int, share: float) -> tuple[float, float]:
        """For samples with every view: the least probability of `label` that `catches` accepts,
        and the share of the other class's held-out rows that stay under it.
        """
        complete = torch.ones(self.present.shape[1], dtype=torch.bool)
        bound, others = self._bound(complete, label, share), self._like(complete, 1 - label, 0.5)
        odds = log_odds(self.logits[others].double(), 1 - self.labels[others])
        return torch.tensor(bound).sigmoid().item(), (odds < bound).double().mean().item()
