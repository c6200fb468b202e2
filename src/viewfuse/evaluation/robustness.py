"""How a classifier does on held-out samples when a view is missing, corrupted or alone."""

from collections.abc import Sequence
from typing import Any

import torch

from viewfuse.data import Dataset, Rows, subsample
from viewfuse.evaluation.metrics import accuracy
from viewfuse.inference import MISSING, Classifier, Corruption, predict
from viewfuse.runtime import Runtime
from viewfuse.views import View, ViewLoader

MIN_ROWS, MAX_ROWS = 60, 2000
MAX_NUMBERS = 30_000_000
MAX_VIEWS = 24  # each costs several passes over all the others
PRETRAINED_SHARE = 25  # one sample in this many, or the test would rival the training's time


def evenly_spaced(views: list[View]) -> list[View]:
    """The views to test one at a time: all of them, unless there are very many."""
    count = min(len(views), MAX_VIEWS)
    return [views[number * len(views) // count] for number in range(count)]


def measure_robustness(
    dataset: Dataset, model: Classifier, loaders: Sequence[ViewLoader], rows: Rows, runtime: Runtime
) -> dict[str, Any]:
    """On a stratified sample of `rows`, small enough to classify many times over."""
    tested = evenly_spaced(model.views)
    limit = MAX_NUMBERS // (len(tested) * sum(view.sample_cost for view in model.views))
    if any(view.pretrained_passes for view in model.views):
        limit = min(limit, len(dataset) // PRETRAINED_SHARE)
    rows = subsample(dataset, rows, min(max(limit, MIN_ROWS), MAX_ROWS), 0)
    targets = torch.from_numpy(dataset.targets(model.classes)[rows])
    runtime, corrupted = model.runtime_for(len(dataset), runtime), dict[str, dict[str, float]]()
    for view in tested:
        for name in (MISSING, *view.corruptions) if len(loaders) > 1 else view.corruptions:
            logits = predict(model, loaders, rows, runtime, Corruption(name, (view.name,))).logits
            corrupted.setdefault(name, {})[view.name] = accuracy(logits, targets)
    names = [view.name for view in tested]
    clean = predict(model, loaders, rows, runtime, explain=names)
    alone = clean.view_logits.argmax(2)
    return {
        "samples": len(rows),
        "clean": accuracy(clean.logits, targets),
        "damaged": corrupted,
        "alone": {name: accuracy(clean.view_logits[:, i], targets) for i, name in enumerate(names)},
        "contribution": dict(zip(names, clean.contributions.mean(0).tolist(), strict=True)),
        "agreement": (alone[:, :, None] == alone[:, None]).double().mean(0).tolist(),
    }
