"""What each view gives alone on held-out samples, and what is lost without it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.evaluation.intervals import paired_gain, share_interval


class Outcomes(NamedTuple):
    """Of several predictions for each sample, each as (samples, predictions)."""

    correct: Any
    brier: Any


def outcomes(logits: Tensor, targets: Tensor) -> Outcomes:
    """Of (samples, predictions, classes) logits."""
    probabilities, truth = logits.softmax(2), targets.to(logits.device)[:, None]
    is_true = torch.arange(logits.shape[2], device=logits.device) == truth[..., None]
    return Outcomes(logits.argmax(2) == truth, (probabilities - is_true.float()).square().sum(2))


class Samples(NamedTuple):
    """For the whole dataset. The `weights` are those that the model was trained under."""

    targets: Any
    groups: Any
    weights: Any


def _credit(samples: Samples, rows: Rows, alone: Outcomes, probed: Rows, without: Outcomes) -> Any:
    """A view's gain in Brier score, as the first one in and as the last, as a share of all such
    gains. Those are the two ends of its Shapley value.
    """
    totals = np.bincount(samples.targets[rows], samples.weights[rows])
    guess = 1 - ((totals / totals.sum()) ** 2).sum()
    first_in = guess - np.average(alone.brier, 0, samples.weights[rows])
    whole, *each = np.average(without.brier, 0, samples.weights[probed])
    gains = (first_in.clip(0) + each - whole).clip(0)
    return gains / max(gains.sum(), 1e-12)


def view_effects(
    names: Sequence[str],
    samples: Samples,
    rows: Rows,
    alone: Outcomes,
    probed: Rows,
    without: Outcomes,
) -> dict[str, dict[str, Any]]:
    """`alone` is for the test `rows`. `without` is for the `probed` ones, first with all views and
    then without each.
    """
    credit, effects = _credit(samples, rows, alone, probed, without), {}
    whole, *each = without.correct.T
    for number, name in enumerate(names):
        lost = paired_gain(whole, each[number], samples.groups[probed])
        effects[name] = {
            "alone": float(alone.correct[:, number].mean()),
            "alone_interval": share_interval(alone.correct[:, number], samples.groups[rows]),
            "lost_without": lost["gain"],
            "lost_interval": lost["interval"],
            "credit": float(credit[number]),
        }
    return effects
