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
MIN_LIKE_ROWS = 100  # with fewer rows that have a sample's views, all rows calibrate it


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


def rows_needed(share: float) -> int:
    """The fewest held-out rows that can promise `share`."""
    return math.ceil(round(share / (1 - share), 4))


def _lower_bound(scores: Tensor, share: float) -> float:
    """A new score of the same kind reaches it with a probability of at least `share`."""
    rank = math.floor((len(scores) + 1) * (1 - share) + 1e-9)
    return scores.kthvalue(min(rank, len(scores))).values.item() if rank else -math.inf


@dataclass(frozen=True)
class Calibration:
    """It holds no id and no feature. In its methods, `logits`, `alone` and `present` are those of
    new samples.
    """

    logits: Tensor
    alone: Tensor
    present: Tensor
    """(rows, views)."""
    labels: Tensor
    log_prior: Tensor

    def _scores(self, logits: Tensor, alone: Tensor, present: Tensor, complete: bool) -> Tensor:
        if complete:
            return logits.double()
        used = present[:, tested_views(present.shape[1]), None]
        evidence = ((alone.double() - self.log_prior) * used).sum(1)
        return self.log_prior + evidence / used.sum(1).clamp_min(1).sqrt()

    def _by_pattern(
        self, logits: Tensor, alone: Tensor, present: Tensor, among: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """For each pattern of present views: which new samples have it and their logits, and then
        the logits and labels of the held-out rows `among`.
        """
        patterns, numbers = present.unique(dim=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            new, complete = numbers == number, bool(pattern.all())
            like = among & self.present[:, pattern].all(1)
            like = like if like.sum() >= MIN_LIKE_ROWS else among
            known = self.logits[like], self.alone[like], self.present[like] & pattern
            scores = self._scores(logits[new], alone[new], present[new], complete)
            yield new, scores, self._scores(*known, complete), self.labels[like]

    def label_sets(self, logits: Tensor, alone: Tensor, present: Tensor, coverage: float) -> Tensor:
        """(samples, classes) flags. A set always has the most probable class."""
        sets = torch.arange(logits.shape[1]) == logits.argmax(1, keepdim=True)
        every_row = torch.ones(len(self.labels), dtype=torch.bool)
        for new, scores, known, labels in self._by_pattern(logits, alone, present, every_row):
            bound = _lower_bound(known.log_softmax(1).gather(1, labels[:, None])[:, 0], coverage)
            sets[new] |= scores.log_softmax(1) >= bound
        return sets

    def catches(
        self, logits: Tensor, alone: Tensor, present: Tensor, label: int, share: float
    ) -> Tensor:
        """Which samples to call `label`, so as to catch that `share` of its true samples."""
        called, among = torch.zeros(len(logits), dtype=torch.bool), self.labels == label
        for new, scores, known, labels in self._by_pattern(logits, alone, present, among):
            bound = _lower_bound(log_odds(known, labels), share)
            called[new] = log_odds(scores, torch.full((len(scores),), label)) >= bound
        return called

    def threshold(self, label: int, share: float) -> tuple[float, float]:
        """For samples with every view: the least probability of `label` that `catches` accepts,
        and the share of the other class's held-out rows that stay under it.
        """
        complete = torch.ones(1, self.present.shape[1], dtype=torch.bool)
        among = self.labels == label
        (*_, known, labels), *_ = self._by_pattern(self.logits[:1], self.alone[:1], complete, among)
        bound = _lower_bound(log_odds(known, labels), share)
        others = log_odds(self.logits[~among].double(), torch.full_like(self.labels[~among], label))
        return torch.tensor(bound).sigmoid().item(), (others < bound).double().mean().item()
