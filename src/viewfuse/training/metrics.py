"""Figures that describe a set of predictions, and the temperature that calibrates them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

CALIBRATION_BINS = 15


def calibration_error(confidence: Tensor, right: Tensor) -> float:
    """The expected gap between confidence and accuracy, over equally wide bins."""
    bins = (confidence * CALIBRATION_BINS).long().clamp_max(CALIBRATION_BINS - 1)
    gaps = torch.bincount(bins, confidence.double() - right.double())
    return gaps.abs().sum().item() / len(right)


def wilson_interval(share: float, count: int) -> list[float]:
    """The 95% interval of a proportion."""
    pull = 1.96**2 / count
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return [(share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1)]


def score(logits: Tensor, targets: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """A target of -1 is a class that the model does not know, and counts as a mistake."""
    confidence, answers = logits.softmax(1).max(1)
    right, known = answers == targets, targets >= 0
    support, hits, claimed = (
        torch.bincount(values, minlength=len(classes)).tolist()
        for values in (targets[known], targets[right], answers)
    )
    per_class = {
        name: {"recall": hit / count, "precision": hit / max(claims, 1), "samples": count}
        for name, count, hit, claims in zip(classes, support, hits, claimed, strict=True)
        if count
    }
    recalls = [figures["recall"] for figures in per_class.values()] + [0.0] * (not known.all())
    top = logits.topk(min(5, len(classes)), 1).indices
    return {
        "accuracy": (accuracy := right.double().mean().item()),
        "interval": wilson_interval(accuracy, len(right)),
        "balanced_accuracy": float(np.mean(recalls)),
        "top5_accuracy": (top == targets[:, None]).any(1).double().mean().item(),
        "log_loss": F.cross_entropy(logits[known], targets[known]).item() if known.any() else None,
        "calibration_error": calibration_error(confidence, right),
        "samples": len(targets),
        "per_class": per_class,
    }


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The temperature of least log loss. Few samples, or no mistakes, move it only so far."""
    count = len(targets)

    def loss(log_temperature: float) -> float:
        scaled = logits / np.exp(log_temperature)
        fit = F.cross_entropy(scaled, targets, label_smoothing=1 / (count + 2)).item()
        return fit + log_temperature**2 / count

    return float(np.exp(min(np.linspace(-2, 2, 81), key=loss)))
