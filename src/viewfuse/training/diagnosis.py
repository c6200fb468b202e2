"""Look into a trained model on held-out samples: robustness, agreement and mistakes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from viewfuse.data.dataset import Dataset
from viewfuse.data.splits import thin
from viewfuse.report.pictures import thumbnail
from viewfuse.training.bench import Bench
from viewfuse.training.feed import Feed
from viewfuse.training.inference import Damage, infer
from viewfuse.training.model import Model
from viewfuse.training.runtime import Runtime
from viewfuse.views.column import Rows
from viewfuse.views.pictures import Pictures

MOST_ROWS = 2000
MOST_NUMBERS = 30_000_000
MAP_POINTS = 600
MISTAKES = 12


def affordable_rows(dataset: Dataset, model: Model, rows: Rows) -> Rows:
    """A stratified sample of the rows, small enough to classify many times over."""
    most = MOST_NUMBERS // sum(view.sample_cost for view in model.views)
    if any(view.backbone_passes for view in model.views):
        most = min(most, len(dataset) // 25)  # or else this would rival the training's time
    return thin(dataset, rows, min(max(most, 60), MOST_ROWS), 0)


def robustness(
    model: Model, feeds: Sequence[Feed], rows: Rows, targets: Tensor, runtime: Runtime
) -> dict[str, dict[str, float]]:
    """Accuracy by kind of damage and by the view that suffers it."""
    table: dict[str, dict[str, float]] = {}
    for view in model.views:
        for kind in ("missing",) * (len(feeds) > 1) + view.damages:
            logits = infer(model, feeds, rows, runtime, Damage(kind, (view.name,))).logits
            right = logits.argmax(1) == targets
            table.setdefault(kind, {})[view.name] = right.double().mean().item()
    return table


def diagnose(bench: Bench, model: Model, feeds: Sequence[Feed], tested: Rows) -> dict[str, Any]:
    """Figures for metrics.json."""
    rows = affordable_rows(bench.dataset, model, tested)
    targets, runtime = bench.targets[rows], model.runtime_for(len(bench.dataset), bench.runtime)
    if runtime.bfloat16:
        feeds = [feed.in_bfloat16() for feed in feeds]
    answers = infer(model, feeds, rows, runtime, explain=True)
    alone, names = answers.view_logits.argmax(2), [view.name for view in model.views]
    return {
        "samples": len(rows),
        "clean": (answers.logits.argmax(1) == targets).double().mean().item(),
        "damaged": robustness(model, feeds, rows, targets, runtime),
        "alone": dict(
            zip(names, (alone == targets[:, None]).double().mean(0).tolist(), strict=True)
        ),
        "contribution": dict(zip(names, answers.shares.mean(0).tolist(), strict=True)),
        "agreement": (alone[:, :, None] == alone[:, None]).double().mean(0).tolist(),
    }


def map_points(features: Tensor, targets: Tensor) -> dict[str, Any]:
    shown = np.sort(np.random.default_rng(0).permutation(len(targets))[:MAP_POINTS])
    return {
        "features": features[shown].double().round(decimals=2).tolist(),
        "labels": targets[shown].tolist(),
    }


def confident_mistakes(
    bench: Bench, feeds: Sequence[Feed], rows: Rows, logits: Tensor
) -> list[dict[str, Any]]:
    confidence, answers = logits.softmax(1).max(1)
    targets = bench.targets[rows].numpy()
    wrong = np.flatnonzero(answers.numpy() != targets)
    names = bench.dataset.names
    return [
        {
            "id": names[rows[place]],
            "label": bench.classes[targets[place]],
            "answer": bench.classes[int(answers[place])],
            "confidence": confidence[place].item(),
            "pictures": [
                thumbnail(feed.store(rows[place : place + 1])[0].numpy())
                for feed in feeds
                if isinstance(feed.view, Pictures)
            ],
        }
        for place in wrong[np.argsort(-confidence.numpy()[wrong], kind="stable")[:MISTAKES]]
    ]
