"""Train one case with one arm and seed, and keep its metrics so that a long run can resume."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

import viewfuse as vf
from benchmarks.attach.cases import Case
from benchmarks.attach.datasets import Samples
from benchmarks.attach.training import accuracy, log_loss, predict, train

SAVED = Path(os.environ.get("VIEWFUSE_TRIALS", "runs/attach-benchmark"))
TRAINING_SAMPLES_SCORED = 2000


@dataclass(frozen=True)
class Arm:
    name: str
    attach: Callable[[nn.Module], object] | None = None
    label_smoothing: float = 0.0
    dropout: float = 0.0
    varies_strength: bool = False


PLAIN = Arm("plain")
DEFAULT = Arm("attach", vf.attach)


def _with_each_view(samples: Samples, corrupt: Callable) -> list[Samples]:
    first, second = samples.views
    return [
        Samples([corrupt(first), second], samples.labels),
        Samples([first, corrupt(second)], samples.labels),
    ]


def _occlude(view: torch.Tensor) -> torch.Tensor:
    """Zero the middle half of a table's columns, or a central square of half an image's side."""
    middle = [slice(side // 4, side - side // 4) for side in view.shape[1:]]
    if view.ndim == 4:
        middle[0] = slice(None)
    view = view.clone()
    view[:, *middle] = 0
    return view


def _measure(case: Case, arm: Arm, seed: int) -> dict[str, float]:
    split = case.load(seed)
    torch.manual_seed(seed)
    model = case.build(split, arm.dropout)
    penalty = arm.attach(model).penalty if arm.attach else None
    train(model, split.train, case.recipe, seed, penalty, arm.label_smoothing)

    def score(samples: Samples) -> float:
        return accuracy(predict(model, samples, case.recipe), samples.labels)

    logits = predict(model, split.test, case.recipe)
    metrics = {
        "accuracy": accuracy(logits, split.test.labels),
        "log_loss": log_loss(logits, split.test.labels),
        "training_accuracy": score(split.train.take(slice(TRAINING_SAMPLES_SCORED))),
    }
    if case.two_streams:
        for name, corrupt in (("missing", torch.zeros_like), ("occluded", _occlude)):
            metrics[name] = sum(map(score, _with_each_view(split.test, corrupt))) / 2
    return metrics


def trial(case: Case, arm: Arm, seed: int) -> dict[str, float]:
    path = SAVED / case.name / f"{arm.name}, seed {seed}.json"
    if not path.exists():
        metrics = _measure(case, arm, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(metrics))
    return json.loads(path.read_text())


def over_seeds(case: Case, arm: Arm, metric: str = "accuracy") -> torch.Tensor:
    seeds = 1 if case.slow and arm.varies_strength else case.seeds
    values = [trial(case, arm, seed)[metric] for seed in range(seeds)]
    return torch.tensor(values, dtype=torch.float64)


def gains(case: Case, arm: Arm, metric: str = "accuracy") -> torch.Tensor:
    """Per seed, over the plain model with the same first weights and batches."""
    values = over_seeds(case, arm, metric)
    return values - over_seeds(case, PLAIN, metric)[: len(values)]


def mean_and_spread(values: torch.Tensor) -> str:
    spread = f"{values.std():.1f}" if len(values) > 1 else "one seed"
    return f"{values.mean():+.1f} ({spread})"
