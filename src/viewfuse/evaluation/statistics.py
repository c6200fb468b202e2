"""Paired differences between arms, with their uncertainty."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import t


class Difference(NamedTuple):
    mean: float
    low: float | None
    high: float | None

    def verdict(self, better: int) -> str:
        if self.low is None or self.high is None:
            return "one seed cannot tell"
        if self.low <= 0 <= self.high:
            return "cannot be told from noise"
        if not better:
            return "higher" if self.mean > 0 else "lower"
        return "better" if self.mean * better > 0 else "worse"


def paired_difference(gains: Any, groups: Any = None) -> Difference:
    """The mean of (seeds, samples) differences, and its 95% interval.

    Both the seeds and the choice of test samples add variance. Samples of one of the `groups`
    count as one draw.
    """
    gains = np.asarray(gains, dtype=float)
    (seeds, samples), mean = gains.shape, float(gains.mean())
    if seeds < 2:
        return Difference(mean, None, None)
    variances = [(gains.mean(1).var(ddof=1) / seeds, seeds - 1)]
    codes = np.arange(samples) if groups is None else np.unique(groups, return_inverse=True)[1]
    if (count := codes.max() + 1) > 1:
        totals = np.bincount(codes, gains.mean(0) - mean)
        variances.append(((totals**2).sum() / samples**2 * count / (count - 1), count - 1))
    if not (variance := sum(part for part, _ in variances)):
        return Difference(mean, mean, mean)
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in variances)  # Satterthwaite
    half_width = float(t.ppf(0.975, freedom) * variance**0.5)
    return Difference(mean, mean - half_width, mean + half_width)
