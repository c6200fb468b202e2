"""Metrics of a set of predictions, and the temperature that calibrates them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.evaluation.intervals import bounded_interval, share_interval

CALIBRATION_BINS = 15


class Estimate(NamedTuple):
    value: float
    influences: Any
    """How far each sample moves the value."""


def accuracy(logits: Tensor, targets: Tensor) -> float:
    return (logits.argmax(1) == targets).double().mean().item()


def calibration_error(confidence: Tensor, correct: Tensor) -> float:
    """The expected gap between confidence and accuracy, over equally wide bins."""
    bins = (confidence * CALIBRATION_BINS).long().clamp_max(CALIBRATION_BINS - 1)
    errors = torch.bincount(bins, confidence.double() - correct.double())
    return errors.abs().sum().item() / len(correct)


def _ratio(top: Any, bottom: Any) -> Estimate:
    """Of two sums over the samples."""
    total = max(bottom.sum(), 1)
    return Estimate(top.sum() / total, (top - bottom * (top.sum() / total)) / total)


def _auc(scores: Any, is_true: Any) -> Estimate:
    """With DeLong's placements as the influences."""

    def share_below(values: Any, others: Any) -> Any:
        ordered = np.sort(others)
        ranks = [np.searchsorted(ordered, values, side) for side in ("left", "right")]
        return np.mean(ranks, 0) / len(ordered)

    true, false, influences = scores[is_true], scores[~is_true], np.empty(len(scores))
    placements = share_below(true, false)
    influences[is_true] = (placements - placements.mean()) / len(true)
    influences[~is_true] = (1 - share_below(false, true) - placements.mean()) / len(false)
    return Estimate(placements.mean(), influences)


def _average_precision(scores: Any, is_true: Any) -> Estimate:
    true = np.sort(scores[is_true])
    hits, calls = (len(x) - np.searchsorted(x, true) for x in (true, np.sort(scores)))
    return Estimate((hits / calls).mean(), 0)


def _one_against_rest(scores: Any, is_true: Any, is_called: Any) -> dict[str, Estimate]:
    """Those of a class's metrics that its samples define."""
    hits, found = 1.0 * (is_true & is_called), {}
    if (is_true | is_called).any():
        found["f1"] = _ratio(2 * hits, 1.0 * is_true + is_called)
    if is_true.any():
        found |= {"sensitivity": _ratio(hits, is_true), "precision": _ratio(hits, is_called)}
    if is_true.any() and not is_true.all():
        found["specificity"] = _ratio(1.0 * (~is_true & ~is_called), ~is_true)
        found["auc"] = _auc(scores, is_true)
        found["average_precision"] = _average_precision(scores, is_true)
    return found


def _class_metrics(
    probabilities: Any, targets: Any, classes: Sequence[str], groups: Rows, positive: int | None
) -> dict[str, Any]:
    """The positive class's metrics, or else the means over the classes, and each class's own."""
    predicted, per_class = probabilities.argmax(1), {}
    values, influences = dict[str, list[float]](), dict[str, Any]()
    for number, name in enumerate(classes):
        is_true = targets == number
        found = _one_against_rest(probabilities[:, number], is_true, predicted == number)
        if is_true.any():
            own = {key.replace("sensitivity", "recall"): float(x.value) for key, x in found.items()}
            per_class[name] = own | {"samples": int(is_true.sum())}
        for key, estimate in found.items() if positive in (None, number) else ():
            values.setdefault(key, []).append(float(estimate.value))
            influences[key] = influences.get(key, 0) + estimate.influences
    means = {key: float(np.mean(each)) for key, each in values.items()}
    is_commonest = targets == np.bincount(targets + 1).argmax() - 1
    fewest = max(len(set(groups[~is_commonest])), 1)
    # A few samples of a class can lie close together by chance, and so hide the AUC's variance. By
    # Mann and Whitney, each is worth three samples of a proportion; that limit fades as they grow.
    limits = {"auc": 3 * fewest * (1 + fewest / 20)}
    intervals: dict[str, list[float]] = {
        key: bounded_interval(
            means[key], influences[key] / len(values[key]), groups, fewest, limits.get(key, np.inf)
        )
        for key in ("auc", "f1", "sensitivity", "specificity")
        if key in means
    }
    if positive is not None:  # then these two are plain shares of one class's samples
        for key, side in (
            ("sensitivity", targets == positive),
            ("specificity", targets != positive),
        ):
            if key in means:
                is_right = (predicted[side] == positive) == (targets[side] == positive)
                intervals[key] = share_interval(is_right, groups[side])
    keys = "auc", "average_precision", "f1", "sensitivity", "specificity", "precision"
    return {key: means.get(key) for key in keys} | {"intervals": intervals, "per_class": per_class}


def score(
    logits: Tensor,
    targets: Tensor,
    classes: Sequence[str],
    groups: Rows | None = None,
    positive: int | None = None,
) -> dict[str, Any]:
    """A target of -1 is a class that the model does not know, and counts as a mistake. A metric
    that these samples do not define is None.
    """
    logits, groups = logits.double(), np.arange(len(targets)) if groups is None else groups
    probabilities = logits.softmax(1)
    confidence, predicted = probabilities.max(1)
    correct, known = predicted == targets, targets >= 0
    by_class = _class_metrics(probabilities.numpy(), targets.numpy(), classes, groups, positive)
    recalls = [metrics["recall"] for metrics in by_class["per_class"].values()]
    if not known.all():
        recalls.append(0.0)  # all unknown classes count as one
    top = logits.topk(min(5, len(classes)), 1).indices
    return {
        "accuracy": accuracy(logits, targets),
        "interval": share_interval(correct.numpy(), groups),
        "balanced_accuracy": float(np.mean(recalls)),
        "top5_accuracy": (top == targets[:, None]).any(1).double().mean().item(),
        "log_loss": F.cross_entropy(logits[known], targets[known]).item() if known.any() else None,
        "calibration_error": calibration_error(confidence, correct),
        "samples": len(targets),
        "positive": None if positive is None else classes[positive],
        **by_class,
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
