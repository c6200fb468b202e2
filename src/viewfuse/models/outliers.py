"""Standardise a table's columns so that a few wild values cannot flatten the rest."""

import torch
from torch import Tensor

from viewfuse.models.scaling import MAX_DEVIATIONS, Chunks, Standardize

SAMPLED_CELLS, MIN_SAMPLED_ROWS = 2_000_000, 200
TAIL_SHARE = 0.1
FENCE = 5.0  # in ranges between the tails; for normal data that is 14 deviations from the mean
FLATTENING = 2.0  # wild values are capped only where they inflate the deviation this many times


def outlier_caps(sample: Tensor) -> tuple[Tensor, Tensor]:
    """For each column, caps a little outside its ordinary values. They are infinite on a side
    with no wild value.

    Tails are counted in distinct values, so that neither a column of mostly zeros nor a code
    such as -9999 in many rows moves the fences.
    """
    ordered = sample.T.contiguous().sort(1).values  # NaN comes last
    steps = ordered.diff(dim=1, prepend=ordered[:, :1]).nan_to_num()
    ranks = (steps > 0).cumsum(1)

    def at_rank(rank: Tensor) -> Tensor:
        return ordered.gather(1, torch.searchsorted(ranks, rank.long()))

    median, tail = ordered.nanmedian(1, keepdim=True).values, (ranks[:, -1:] * TAIL_SHARE).ceil()
    low, high = at_rank(tail).minimum(median), at_rank(ranks[:, -1:] - tail).maximum(median)
    span = (high - low).maximum(steps.where(steps > 0, torch.inf).amin(1, keepdim=True))
    too_low, too_high = ordered < low - FENCE * span, ordered > high + FENCE * span
    ordinary = ordered.where(~(too_low | too_high | ordered.isnan()), median)
    least, most = ordinary.aminmax(dim=1)
    margin = (most - least) / 2
    return (
        torch.where(too_low.any(1), least - margin, -torch.inf),
        torch.where(too_high.any(1), most + margin, torch.inf),
    )


def _sample(chunks: Chunks, width: int) -> Tensor:
    """Evenly spaced rows, and each column's extremes, which the spacing might miss."""
    rows = sum(map(len, chunks()))
    step = -(-rows // max(SAMPLED_CELLS // width, MIN_SAMPLED_ROWS))
    if step == 1:
        return torch.cat(list(chunks()))
    parts, extremes = [], torch.full((2, width), torch.nan)
    for chunk in chunks():
        parts.append(chunk[::step].clone())
        extremes[0] = extremes[0].fmin(chunk.nan_to_num(torch.inf).amin(0))
        extremes[1] = extremes[1].fmax(chunk.nan_to_num(-torch.inf).amax(0))
    return torch.cat([*parts, extremes.where(extremes.isfinite(), torch.nan)])


class RobustStandardize(Standardize):
    """As `Standardize`, but wild values are capped. `low` and `high` are in deviations."""

    low: Tensor
    high: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("low", torch.full((width,), -MAX_DEVIATIONS))
        self.register_buffer("high", torch.full((width,), MAX_DEVIATIONS))

    def fit(self, chunks: Chunks) -> None:
        super().fit(chunks)
        sample = _sample(chunks, len(self.mean))
        low, high = outlier_caps(sample)
        if len(wild := (low.isfinite() | high.isfinite()).nonzero()[:, 0]):
            self._cap(chunks, wild, low[wild], high[wild])
        self._mark_gaps(sample)

    def _cap(self, chunks: Chunks, columns: Tensor, low: Tensor, high: Tensor) -> None:
        capped = Standardize(len(columns))
        capped.fit(lambda: (chunk[:, columns].clamp(low, high) for chunk in chunks()))
        is_flattened = capped.scale > FLATTENING * self.scale[columns]
        chosen, mean, scale = (x[is_flattened] for x in (columns, capped.mean, capped.scale))
        self.mean[chosen], self.scale[chosen] = mean, scale
        self.low[chosen] = ((low[is_flattened] - mean) * scale).clamp_min(-MAX_DEVIATIONS)
        self.high[chosen] = ((high[is_flattened] - mean) * scale).clamp_max(MAX_DEVIATIONS)

    def _mark_gaps(self, sample: Tensor) -> None:
        """In a column such as "1 or blank", all that varies is whether the cell is filled in."""
        is_gap = sample.isnan()
        if self.scale.any():  # else the empty rows are not a missing view, but the blanks
            is_gap = is_gap[~is_gap.all(1)]
        marks = (self.scale == 0) & is_gap.any(0) & ~sample.isnan().all(0)
        unit = self.mean[marks].abs().clamp_min(1)
        self.mean[marks] -= unit
        self.scale[marks], self.low[marks], self.high[marks] = 1 / unit, 0, 1

    @property
    def capped(self) -> Tensor:
        """Which columns had wild values."""
        has_cap = (self.low > -MAX_DEVIATIONS) | (self.high < MAX_DEVIATIONS)
        return has_cap & (self.low != 0)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).mul_(self.scale).nan_to_num_().clamp_(self.low, self.high)
