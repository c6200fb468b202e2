"""What a study can measure on a trained model: a figure per sample where there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfuse.training.feed import in_chunks
from viewfuse.training.inference import Answers, Damage, infer
from viewfuse.training.loop import Trainer
from viewfuse.views.column import Rows
from viewfuse.views.pictures import Pictures

PAPER_CROP = 143  # the occlusion test's squares are given for pictures of this side


@dataclass
class Trained:
    trainer: Trainer
    rows: Rows

    @cached_property
    def targets(self) -> Tensor:
        return self.trainer.bench.targets[self.rows]

    @cached_property
    def answers(self) -> Answers:
        return infer(self.trainer.model, self.trainer.feeds, self.rows, self.trainer.runtime)

    def right(self, damage: Damage | None = None) -> Tensor:
        """100 for each sample that is classified rightly, else 0."""
        own = self.trainer
        answers = (
            infer(own.model, own.feeds, self.rows, own.runtime, damage) if damage else self.answers
        )
        return 100.0 * (answers.logits.argmax(1) == self.targets)


def _each_view(kind: str) -> Callable[[Trained], Tensor | None]:
    def measure(trained: Trained) -> Tensor | None:
        views = trained.trainer.model.views
        if len(views) == 1 and kind == "missing":
            return None
        return torch.stack([trained.right(Damage(kind, (view.name,))) for view in views]).mean(0)

    return measure


def _occluded(side: int) -> Callable[[Trained], Tensor | None]:
    def measure(trained: Trained) -> Tensor | None:
        views = [view for view in trained.trainer.model.views if isinstance(view, Pictures)]
        if not views:
            return None
        names = tuple(view.name for view in views)
        return trained.right(Damage("occluded", names, side * views[0].crop / PAPER_CROP))

    return measure


def _balanced(trained: Trained) -> Tensor:
    """Each sample weighted so that the mean is the mean of the classes' recalls."""
    sizes = torch.bincount(trained.targets)
    return trained.right() * len(trained.rows) / (sizes[trained.targets] * (sizes > 0).sum())


def _top5_error(trained: Trained) -> Tensor:
    logits = trained.answers.logits
    top = logits.topk(min(5, logits.shape[1]), 1).indices
    return 100.0 * (top != trained.targets[:, None]).all(1)


@torch.no_grad()
def _neuron_correlation(trained: Trained) -> Tensor:
    """The mean Pearson correlation between the fusion layer's inputs, over the training rows."""
    trainer, seen = trained.trainer, list[Tensor]()
    network = trainer.model.network
    layer = network.get_submodule(network.fusion_layer)
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].float().cpu())):
        for rows in in_chunks(trainer.rows, trainer.model.views, trainer.runtime.device):
            network([feed.prepare(feed.load(rows)) for feed in trainer.feeds])
    pairs = torch.cat(seen).flatten(1).T.corrcoef()
    return 100 * pairs.fill_diagonal_(np.nan).nanmean()[None]


def _step_time(trained: Trained) -> Tensor:
    history = trained.trainer.history
    return torch.tensor([1000 * history.seconds / history.step])


class Measure(NamedTuple):
    title: str
    take: Callable[[Trained], Tensor | None]
    better: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""


MEASURES = {
    "accuracy": Measure("Accuracy, %", Trained.right, 1),
    "balanced": Measure("Balanced accuracy, %", _balanced, 1),
    "error": Measure("Error, %", lambda trained: 100 - trained.right(), -1),
    "top5": Measure("Top-5 error, %", _top5_error, -1),
    "missing": Measure("Accuracy with one view missing, %", _each_view("missing"), 1),
    "noisy": Measure("Accuracy with one view noisy, %", _each_view("noisy"), 1),
    "correlation": Measure("Correlation between neurons, times 100", _neuron_correlation, 0),
    "time": Measure("Time per step, ms", _step_time, -1),
} | {
    f"occluded{side}": Measure(
        f"Accuracy with all pictures occluded, {side} px of {PAPER_CROP}, %", _occluded(side), 1
    )
    for side in (10, 20, 30, 40, 50)
}
