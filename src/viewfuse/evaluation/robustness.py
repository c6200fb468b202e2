"""How a classifier does on held-out samples when a view is missing or corrupted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Dataset, Rows, subsample
from viewfuse.evaluation.view_effects import outcomes
from viewfuse.inference import (
    MISSING,
    Classifier,
    Corruption,
    logits_without,
    map_samples,
    predict,
    tested_views,
)
from viewfuse.runtime import Runtime
from viewfuse.views import View, ViewLoader

MIN_ROWS, MAX_ROWS = 60, 2000
MIN_PRETRAINED_PASSES, MIN_PRETRAINED_ROWS = 30, 10
MAX_NUMBERS = 30_000_000
PRETRAINED_SHARE = 40  # one sample in this many, or the test would rival the training's time


class Removals(NamedTuple):
    """`correct` and `brier` are (rows, 1 + tested views): with all views, then without each."""

    rows: Any
    correct: Any
    brier: Any


class Corruptions(NamedTuple):
    """`correct` is (rows, `_corruptions`)."""

    rows: Any
    correct: Any


def _corruptions(views: Sequence[View]) -> list[Corruption]:
    tested = [views[number] for number in tested_views(len(views))]
    return [Corruption(name, (view.name,)) for view in tested for name in view.corruptions]


def _row_limit(dataset: Dataset, views: Sequence[View], encodes: bool) -> int:
    """Few enough to classify many times over. Unless it `encodes` again, cached features serve."""
    costly = [view for view in views if encodes or not view.caches_features]
    numbers = len(tested_views(len(views))) * sum(view.sample_cost for view in costly)
    limit = MAX_NUMBERS // max(numbers, 1)
    if passes := sum(view.pretrained_passes for view in costly):
        fewest = max(MIN_PRETRAINED_PASSES // passes, MIN_PRETRAINED_ROWS)
        return max(min(limit, len(dataset) // PRETRAINED_SHARE, MAX_ROWS), fewest)
    return min(max(limit, MIN_ROWS), MAX_ROWS)


def probe(
    dataset: Dataset,
    model: Classifier,
    loaders: Sequence[ViewLoader],
    rows: Rows,
    runtime: Runtime,
    share: float,
) -> tuple[Removals, Corruptions]:
    """On stratified samples of the `rows`, which are that `share` of all test rows."""
    targets, views = torch.from_numpy(dataset.targets(model.classes)), tested_views(len(loaders))

    def sample(rows: Rows, encodes: bool) -> Rows:
        limit = int(np.ceil(share * _row_limit(dataset, model.views, encodes)))
        shuffled = np.random.default_rng(0).permutation(rows)
        is_fair = limit > 4 * len(model.classes)  # else one of each class would favour rare ones
        return subsample(dataset, rows, limit, 0) if is_fair else np.sort(shuffled[:limit])

    def remove_each(chunk: Rows, features: list[Tensor]) -> Sequence[Tensor]:
        logits = [model.classify(features).logits[:, None]]
        if len(features) > 1:
            logits.append(logits_without(model, features, views))
        return outcomes(torch.cat(logits, 1), targets[chunk])

    rows = sample(rows, encodes=False)
    removed = map_samples(remove_each, model, loaders, rows, runtime)
    fewer = sample(rows, encodes=True)
    correct = [
        predict(model, loaders, fewer, runtime, corruption).logits.argmax(1) == targets[fewer]
        for corruption in _corruptions(model.views)
    ]
    removals = Removals(rows, *(part.numpy() for part in removed))
    return removals, Corruptions(fewer, torch.stack(correct, 1).numpy())


def robustness(views: Sequence[View], removals: Removals, hit: Corruptions) -> dict[str, Any]:
    """The accuracy on the same samples, clean and with each view `damaged` in each way."""
    clean, *without = removals.correct[np.isin(removals.rows, hit.rows)].mean(0).tolist()
    names = [views[number].name for number in tested_views(len(views))]
    damaged = {MISSING: dict(zip(names, without, strict=True))} if without else {}
    for corruption, accuracy in zip(_corruptions(views), hit.correct.mean(0), strict=True):
        damaged.setdefault(corruption.name, {})[corruption.views[0]] = float(accuracy)
    return {"samples": len(hit.rows), "clean": clean, "damaged": damaged}
