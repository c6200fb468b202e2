"""95% intervals over test samples. Samples of one group count as one draw."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from viewfuse.data import Rows

Z = 1.96


def _totals(values: Any, groups: Rows) -> Any:
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def wilson_interval(share: float, count: float) -> list[float]:
    """Of a proportion among `count` independent samples."""
    z2_n = Z**2 / count
    half_width = (z2_n * share * (1 - share) + z2_n**2 / 4) ** 0.5
    ends = [(share + z2_n / 2 + side * half_width) / (1 + z2_n) for side in (-1, 1)]
    return [float(min(max(end, 0), 1)) for end in ends]


def bounded_interval(
    estimate: float, influences: Any, groups: Rows, fewest: int | None = None, most: float = np.inf
) -> list[float]:
    """Of a metric from 0 to 1, given how far each sample moves it (the delta method).

    It is Wilson's interval at the effective sample size, after Korn and Graubard. Where no sample
    moves the metric, as with no mistakes, that size is `fewest`, or else the number of groups.
    It is never over `most`.
    """
    totals = _totals(influences, groups)
    count, variance = len(totals), float((totals**2).sum())
    if variance < 1e-18 or count == 1:
        return wilson_interval(estimate, fewest or count)
    effective = estimate * (1 - estimate) / variance
    if count < len(groups):  # few groups give only a rough variance
        effective *= (count - 1) / count * (Z / stdtrit(count - 1, 0.975)) ** 2
    return wilson_interval(estimate, min(effective, len(groups), most))


def share_interval(flags: Any, groups: Rows) -> list[float]:
    share = float(np.mean(flags))
    return bounded_interval(share, (flags - share) / len(flags), groups)


def paired_gain(correct: Any, rival_correct: Any, groups: Rows) -> dict[str, Any]:
    """The `gain` in accuracy over a rival on the same samples, and its `interval`."""
    gains = np.asarray(correct, float) - rival_correct
    mean = float(gains.mean())
    totals = _totals((gains - mean) / len(gains), groups)
    if (count := len(totals)) == 1:
        return {"gain": mean, "interval": [-1.0, 1.0]}
    # One more disagreement, after Agresti and Min, so that having none is not certainty.
    variance = (totals**2).sum() * count / (count - 1) + 1 / count**2
    half_width = float(stdtrit(count - 1, 0.975) * variance**0.5)
    return {"gain": mean, "interval": [max(mean - half_width, -1.0), min(mean + half_width, 1.0)]}
