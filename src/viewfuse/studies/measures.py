"""What a study can measure on a fitted model: a value per sample, where there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.inference import CLEAN, MISSING, Corruption, Predictions, predict
from viewfuse.learners import FitContext, Fitted

PAPER_CROP = 143  # the occlusion test's squares are given for images of this side


@dataclass
class Evaluation:
    """A fitted model on some rows."""

    context: FitContext
    fitted: Fitted
    rows: Rows

    @cached_property
    def targets(self) -> Tensor:
        return self.context.targets[self.rows]

    @cached_property
    def clean(self) -> Predictions:
        return self.predict(self.rows)

    def predict(self, rows: Rows, corruption: Corruption = CLEAN) -> Predictions:
        runtime = self.context.runtime
        return predict(self.fitted.classifier, self.fitted.loaders, rows, runtime, corruption)

    def correct(self, corruption: Corruption | None = None) -> Tensor:
        """100 for each sample that is classified correctly, else 0."""
        predictions = self.predict(self.rows, corruption) if corruption else self.clean
        return 100.0 * (predictions.logits.argmax(1) == self.targets)


def _each_view(corruption: str, test: Evaluation) -> Tensor | None:
    views = test.fitted.classifier.views
    if len(views) == 1 and corruption == MISSING:
        return None
    return torch.stack([test.correct(Corruption(corruption, (v.name,))) for v in views]).mean(0)


def _occluded(side: int, test: Evaluation) -> Tensor | None:
    names = tuple(v.name for v in test.fitted.classifier.views if "occluded" in v.corruptions)
    return test.correct(Corruption("occluded", names, side / PAPER_CROP)) if names else None


def _balanced(test: Evaluation) -> Tensor:
    """Each sample weighted so that the mean is the mean of the classes' recalls."""
    sizes = torch.bincount(test.targets)
    return test.correct() * len(test.rows) / (sizes[test.targets] * (sizes > 0).sum())


def _top5_error(test: Evaluation) -> Tensor:
    top = test.clean.logits.topk(min(5, test.clean.logits.shape[1]), 1).indices
    return 100.0 * (top != test.targets[:, None]).all(1)


def _neuron_correlation(test: Evaluation) -> Tensor:
    """The mean Pearson correlation between the fusion layer's inputs, over the training rows."""
    network: Any = test.fitted.classifier.head
    layer, seen = network.get_submodule(network.fusion_layer), list[Tensor]()
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].float().cpu())):
        test.predict(test.fitted.rows)
    pairs = torch.cat(seen).flatten(1).T.corrcoef()
    return 100 * pairs.fill_diagonal_(np.nan).nanmean()[None]


class Measure(NamedTuple):
    title: str
    take: Callable[[Evaluation], Tensor | None]
    better: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""


MEASURES = {
    "accuracy": Measure("Accuracy, %", Evaluation.correct, 1),
    "balanced": Measure("Balanced accuracy, %", _balanced, 1),
    "error": Measure("Error, %", lambda test: 100 - test.correct(), -1),
    "top5": Measure("Top-5 error, %", _top5_error, -1),
    "missing": Measure("Accuracy with one view missing, %", partial(_each_view, MISSING), 1),
    "noisy": Measure("Accuracy with one view noisy, %", partial(_each_view, "noisy"), 1),
    "correlation": Measure("Correlation between neurons, times 100", _neuron_correlation, 0),
    "time": Measure(
        "Time per step, ms", lambda t: torch.tensor([1e3 * t.fitted.seconds_per_step]), -1
    ),
} | {
    f"occluded{side}": Measure(
        f"Accuracy with all images occluded, {side} px of {PAPER_CROP}, %",
        partial(_occluded, side),
        1,
    )
    for side in (10, 20, 30, 40, 50)
}
