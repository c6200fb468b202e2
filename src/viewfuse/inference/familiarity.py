"""Tell samples that are unlike the training data, in any kind of view.

Each sample gets a few measures of its distance from a `Summary` of the training rows, with limits
that about one ordinary sample in a hundred passes. They are set on rows that it did not see.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Dataset, Rows, fold_numbers
from viewfuse.inference.summary import CORRELATION_MEASURE, Summary
from viewfuse.views import ViewLoader, in_chunks

FALSE_ALARMS, SUBTLE_FALSE_ALARMS = 0.005, 0.01
MIN_ROWS, MAX_ROWS, MAX_CELLS = 200, 3000, 8_000_000
MIN_HALF = 5  # rows; a summary of fewer would give them away
# A limit is at least some deviations above the median, and more where few rows show no tails. A
# new class is never far out in pretrained features, so there one measure has a nearer limit.
DEVIATIONS, SUBTLE_DEVIATIONS, FEW_ROWS, MIN_DEVIATION = 3.5, 2.0, 10, 0.05
ODD_COLUMN = 0.5  # how far outside the training range a column is named, in tolerances


def _mean_over_parts(measures: Tensor, parts: Tensor) -> Tensor:
    """A part of all zeros is absent, unless all are."""
    weights = parts.any(2, keepdim=True) + 1e-9
    return (measures * weights).sum(1) / weights.sum(1)


def _measure(summary: Summary, loader: ViewLoader, rows: Rows, parts: Tensor) -> Tensor:
    """(samples, measures): the summary's, any of the view's own, and whether it is blank."""
    own = torch.from_numpy(loader.view.oddness(loader.data, rows)).float()
    is_blank = ~parts.flatten(1).any(1, keepdim=True)
    return torch.cat([_mean_over_parts(summary.measures(parts), parts), own, is_blank], 1)


class Finding(NamedTuple):
    """Why a sample is unfamiliar."""

    view: str
    columns: list[str]


@dataclass(frozen=True)
class ViewFamiliarity:
    summary: Summary
    usual: Tensor
    """Each measure's median."""
    limits: Tensor

    def scores(self, measures: Tensor) -> Tensor:
        """Above 1 is unfamiliar."""
        return ((measures - self.usual) / (self.limits - self.usual)).amax(1)

    def check(self, loader: ViewLoader, rows: Rows, features: Tensor) -> list[Finding | None]:
        view, parts = loader.view, loader.view.outline(features).float().cpu()
        scores = self.scores(_measure(self.summary, loader, rows, parts))
        findings: list[Finding | None] = [None] * len(rows)
        is_odd = ~(scores.numpy() <= 1) & loader.data.present[rows]
        names = view.feature_columns() if is_odd.any() else []
        for place in np.flatnonzero(is_odd).tolist():
            excess = self.summary.excess(parts[place, 0])
            worst = [n for n in excess.topk(min(3, len(names))).indices if excess[n] > ODD_COLUMN]
            findings[place] = Finding(view.name, list(dict.fromkeys(names[n] for n in worst)))
        return findings


def _fit_view(loader: ViewLoader, rows: Rows, is_first: Tensor) -> tuple[ViewFamiliarity, Tensor]:
    """Each half of the rows is measured by the other's summary. Those scores are returned too."""
    view = loader.view
    chunks = in_chunks(rows, [view], large=True)
    parts = torch.cat([view.outline(loader.features(loader.load(x))).float().cpu() for x in chunks])
    measures, origin = [], torch.zeros(parts.shape[2])
    if view.column_count:
        origin = loader.features(view.example(1).nan_to_num())[0].float().cpu()
    for half in (is_first, ~is_first):
        vectors = parts[half].flatten(0, 1)
        summary = Summary.of(
            vectors[vectors.any(1) | (parts.shape[1] == 1) | ~vectors.any()], origin
        )
        measures.append(_measure(summary, loader, rows[~half.numpy()], parts[~half]))
    measured = torch.cat(measures)
    usual, high, highest = measured.quantile(torch.tensor([0.5, 0.95, 1 - FALSE_ALARMS]), 0)
    deviation = ((high - usual) / 1.645).clamp_min(MIN_DEVIATION)
    deviations = torch.full_like(usual, DEVIATIONS * (1 + FEW_ROWS / len(rows)))
    limits = torch.maximum(usual + deviations * deviation, highest + MIN_DEVIATION)
    if view.encoder_mode == "frozen" and len(rows) >= MIN_ROWS:
        nearer = torch.maximum(
            usual + SUBTLE_DEVIATIONS * deviation, measured.quantile(1 - SUBTLE_FALSE_ALARMS, 0)
        )
        limits[CORRELATION_MEASURE] = nearer[CORRELATION_MEASURE]
    fitted = ViewFamiliarity(summary, usual, limits)
    order = torch.cat([(~is_first).nonzero(), is_first.nonzero()])[:, 0]
    return fitted, fitted.scores(measured)[order.argsort()]


@torch.no_grad()
def fit_familiarity(
    dataset: Dataset, loaders: Sequence[ViewLoader], rows: Rows
) -> dict[int, ViewFamiliarity]:
    """By the view's number. One that too few `rows` have is left out."""
    widths = [x.view.outline(x.view.blank_features(x.preprocessor))[0].numel() for x in loaders]
    limit = int(np.clip(MAX_CELLS // max(widths), MIN_ROWS, MAX_ROWS))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:limit])
    is_first, worst, fitted = fold_numbers(dataset, rows, 2, 0) == 0, np.zeros(len(rows)), {}
    for number, loader in enumerate(loaders):
        present = loader.data.present[rows]
        if min(is_first[present].sum(), (~is_first[present]).sum()) >= MIN_HALF:
            halves = torch.from_numpy(is_first[present])
            fitted[number], scores = _fit_view(loader, rows[present], halves)
            worst[present] = np.maximum(worst[present], scores.numpy())
    # Each view and each measure adds false alarms, so the limits widen until the total is right.
    is_subtle = any(loader.view.encoder_mode == "frozen" for loader in loaders)
    allowed = SUBTLE_FALSE_ALARMS if is_subtle else FALSE_ALARMS
    widening = max(float(np.quantile(worst, 1 - allowed, method="higher")), 1)
    return {
        number: replace(view, limits=view.usual + widening * (view.limits - view.usual))
        for number, view in fitted.items()
    }
