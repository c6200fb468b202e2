"""Sum up a view's training rows by their ranges and principal components, and measure how far a
sample lies from those.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

MAX_DIRECTIONS, DIRECTION_CELLS, ROWS_PER_DIRECTION = 128, 150_000, 3
SHRINKAGE = 0.02  # a variance that every direction is granted
USUAL_RANGE, MIN_SPREAD, ROUNDING = 6.0, 0.1, 1e-4  # of standardised features
TAIL_ROWS, LONGEST_TAIL = 200, 10.0
CORRELATION_MEASURE = 1  # its place in `Summary.measures`


def _magnitudes(vectors: Tensor, origin: Tensor) -> tuple[Tensor, Tensor]:
    """Each number's distance from zero in the data's own units, and where that counts: not at
    zero, and not in an empty cell.
    """
    magnitudes = (vectors - origin).abs_()
    is_counted = (magnitudes > ROUNDING) & (vectors != 0)
    return magnitudes.mul_(is_counted), is_counted


def _tolerances(vectors: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """On each side, about the reach of a normal tail, and far more for a long one."""
    ordered = vectors[:: len(vectors) // TAIL_ROWS + 1].numpy().copy()
    ordered.sort(0)
    places = np.linspace(0, len(ordered) - 1, 5).round().astype(int)
    _, lower, median, upper, _ = torch.from_numpy(ordered[places])
    reach = torch.stack([median - low, high - median])
    length = reach / (upper - lower).clamp_min(ROUNDING)  # about 2 for a normal tail
    return (reach * (length / 2).clamp(1, LONGEST_TAIL).square()).clamp_min(1)


class Summary(NamedTuple):
    """Of vectors. It holds none of them."""

    mean: Tensor
    low: Tensor
    high: Tensor
    tolerances: Tensor
    """(2, width): how far below `low` and above `high` a value may well lie."""
    scale: Tensor
    """Zero for a feature that did not vary, just as one that training never saw has no effect."""
    origin: Tensor
    unit: Tensor
    """One over each feature's usual magnitude."""
    directions: Tensor
    variances: Tensor
    """Along each direction, and last along any other."""

    @classmethod
    def of(cls, vectors: Tensor, origin: Tensor) -> Self:
        (count, width), mean = vectors.shape, vectors.mean(0)
        low, high = vectors.aminmax(dim=0)
        centred, tolerances = vectors - mean, _tolerances(vectors, low, high)
        # By its deviation alone, a column that is seldom off zero would outweigh all others.
        spread = torch.maximum(centred.square().mean(0).sqrt(), (high - low) / USUAL_RANGE)
        scale = (high - low > ROUNDING) / spread.clamp_min(MIN_SPREAD)
        magnitudes, is_counted = _magnitudes(vectors, origin)
        unit = (scale > 0) * is_counted.sum(0) / magnitudes.sum(0).clamp_min(ROUNDING)
        rank = min(MAX_DIRECTIONS, DIRECTION_CELLS // width, count // ROWS_PER_DIRECTION, width)
        _, singular, directions = torch.svd_lowrank(centred.mul_(scale), max(rank, 1), niter=1)
        along = singular.square() / count
        rest = (centred.square().sum() / count - along.sum()).clamp_min(0) / max(width - rank, 1)
        variances = torch.cat([along, rest[None]]) + SHRINKAGE
        return cls(
            mean, low, high, tolerances, scale, origin, unit, directions.contiguous(), variances
        )

    def excess(self, vectors: Tensor) -> Tensor:
        """How far each number lies outside its range, in tolerances."""
        below, above = (self.scale > 0) / self.tolerances
        return ((self.low - vectors) * below).maximum((vectors - self.high) * above).clamp_min_(0)

    def measures(self, vectors: Tensor) -> Tensor:
        """(..., 6), in logarithms. A larger one is less familiar. The constants that are added
        keep the measures of a few columns, or of a few words, from swinging wildly.
        """
        centred = (vectors - self.mean).mul_(self.scale).clamp_(-USUAL_RANGE, USUAL_RANGE)
        along, length = (centred @ self.directions).square(), centred.square().sum(-1)
        rest = (length - along.sum(-1)).clamp_min(0)
        distance = (along / self.variances[:-1]).sum(-1) + rest / self.variances[-1]
        magnitudes, is_counted = _magnitudes(vectors, self.origin)
        size = (magnitudes @ self.unit + 1) / ((is_counted & (self.unit > 0)).sum(-1) + 1)
        measures = [
            distance + 4,  # Mahalanobis
            (distance + 4) / (length + 4),  # the usual values, but not the usual correlations
            1 / (length + 4),  # too near the mean, as when a view is filled in
            size,  # in a smaller unit
            1 / size,  # in a larger one
            self.excess(vectors).amax(-1) + 1,  # one wild column
        ]
        return torch.stack(measures, -1).log()
