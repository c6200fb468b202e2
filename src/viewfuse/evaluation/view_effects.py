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


def _credit(alone: Outcomes, without: Outcomes, guess_brier: float) -> Any:
    """A view's gain in Brier score, as the first one in and as the last, as a share of all such
    gains. Those are the two ends of its Shapley value.
    """
    first_in = guess_brier - alone.brier.mean(0)
    last_in = without.brier[:, 1:].mean(0) - without.brier[:, 0].mean()
    gains = (first_in.clip(0) + last_in).clip(0)
    return gains / max(gains.sum(), 1e-12)


def view_effects(
    names: Sequence[str],
    alone: Outcomes,
    groups: Rows,
    without: Outcomes,
    probed_groups: Rows,
    targets: Rows,
) -> dict[str, dict[str, Any]]:
    """`alone` covers all test samples. `without` covers the probed ones, first with all views and
    then without each.
    """
    guess_brier = 1 - ((np.bincount(targets) / len(targets)) ** 2).sum()
    credit, whole = _credit(alone, without, guess_brier), without.correct[:, 0]
    effects = {}
    for number, name in enumerate(names):
        lost = paired_gain(whole, without.correct[:, 1 + number], probed_groups)
        effects[name] = {
            "alone": float(alone.correct[:, number].mean()),
            "alone_interval": share_interval(alone.correct[:, number], groups),
            "lost_without": lost["gain"],
            "lost_interval": lost["interval"],
            "credit": float(credit[number]),
        }
    return effects
