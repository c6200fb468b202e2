"""Metrics of a set of predictions, and the temperature that calibrates them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

CALIBRATION_BINS = 15


def accuracy(logits: Tensor, targets: Tensor) -> float:
    return (logits.argmax(1) == targets).double().mean().item()


def calibration_error(confidence: Tensor, correct: Tensor) -> float:
    """The expected gap between confidence and accuracy, over equally wide bins."""
    bins = (confidence * CALIBRATION_BINS).long().clamp_max(CALIBRATION_BINS - 1)
    errors = torch.bincount(bins, confidence.double() - correct.double())
    return errors.abs().sum().item() / len(correct)


def wilson_interval(share: float, count: int) -> list[float]:
    """The 95% interval of a proportion."""
    z2_n = 1.96**2 / count
    half_width = (z2_n * share * (1 - share) + z2_n**2 / 4) ** 0.5
    return [(share + z2_n / 2 + side * half_width) / (1 + z2_n) for side in (-1, 1)]


def score(logits: Tensor, targets: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """A target of -1 is a class that the model does not know, and counts as a mistake."""
    confidence, predicted = logits.softmax(1).max(1)
    correct, known = predicted == targets, targets >= 0
    support, hits, predictions = (
        torch.bincount(values, minlength=len(classes)).tolist()
        for values in (targets[known], targets[correct], predicted)
    )
    per_class = {
        name: {"recall": hit / count, "precision": hit / max(times, 1), "samples": count}
        for name, count, hit, times in zip(classes, support, hits, predictions, strict=True)
        if count
    }
    recalls = [metrics["recall"] for metrics in per_class.values()]
    if not known.all():
        recalls.append(0.0)  # all unknown classes count as one
    top = logits.topk(min(5, len(classes)), 1).indices
    return {
        "accuracy": accuracy(logits, targets),
        "interval": wilson_interval(accuracy(logits, targets), len(targets)),
        "balanced_accuracy": float(np.mean(recalls)),
        "top5_accuracy": (top == targets[:, None]).any(1).double().mean().item(),
        "log_loss": F.cross_entropy(logits[known], targets[known]).item() if known.any() else None,
        "calibration_error": calibration_error(confidence, correct),
        "samples": len(targets),
        "per_class": per_class,
    }


def fit_temperature(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> float:
    """The temperature of least log loss. Few samples, or no mistakes, move it only so far."""
    count = len(targets)
    shares = 1 / count if weights is None else weights / weights.sum()

    def loss(log_temperature: float) -> float:
        scaled = logits / np.exp(log_temperature)
        losses = F.cross_entropy(scaled, targets, reduction="none", label_smoothing=1 / (count + 2))
        return (shares * losses).sum().item() + log_temperature**2 / count

    return float(np.exp(min(np.linspace(-2, 2, 81), key=loss)))
