"""Which columns and words a classifier relies on, measured on held-out samples.

A feature's importance is what the true class loses, on average, when the feature takes its value
from another held-out sample. One pass estimates that for all features at once, as expected
gradients (Erion and others). Where a gradient cannot show it, the feature is shuffled instead.
"""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.evaluation.directions import directions
from viewfuse.inference import Classifier, log_odds, map_samples
from viewfuse.runtime import Runtime, in_halves_if_needed
from viewfuse.views import View, ViewLoader, in_chunks

MIN_ROWS, MAX_ROWS, MAX_CELLS = 100, 1000, 8_000_000
MAX_DRAWS, MAX_SHUFFLED_COLUMNS = 8, 24
BLOCKS, MIN_BLOCKS, RESAMPLES, TOP = 20, 5, 200, 10


class Attributions(NamedTuple):
    """Of one model, summed over blocks of whole groups of samples."""

    names: list[Any]
    """Each one's view and feature."""
    totals: Any
    """(blocks, names)."""
    sizes: Any


def _names(view: View) -> list[str]:
    """Each feature's name in the ranking. A category's indicators share their column's."""
    return view.feature_columns() or view.feature_titles()


def _partners(features: list[Tensor], whole: Container[int] = ()) -> list[Tensor]:
    """For each sample, another one's features; but its own where either lacks the view, unless
    the view is among those that are swapped `whole`.
    """
    order = torch.randperm(len(features[0]))
    other = order.roll(1)[order.argsort()]
    partners = [x[other] for x in features]
    for own, partner in [(x, partners[n]) for n, x in enumerate(features) if n not in whole]:
        lacks = ~own.flatten(1).any(1) | ~partner.flatten(1).any(1)
        partner[lacks] = own[lacks]
    return partners


def _margins(model: Classifier, features: list[Tensor], targets: Tensor) -> Tensor:
    """The true class's log-odds."""
    device = model.temperature.device

    def of(rows: Tensor) -> Tensor:
        logits = model.classify([x[rows].to(device) for x in features]).logits
        return log_odds(logits.cpu(), targets[rows])

    chunks = in_chunks(np.arange(len(targets)), model.views, large=False)
    return torch.cat([in_halves_if_needed(of, torch.from_numpy(chunk)) for chunk in chunks])


def _harm(margins: Tensor, falls: Tensor) -> Tensor:
    """The fall in the log-odds, plus the rise in the log loss. The first is steady on few samples,
    but cancels for a feature that only adjusts another.
    """
    return falls + F.softplus(falls - margins) - F.softplus(-margins)


def _expected_gradients(
    model: Classifier, features: list[Tensor], targets: Tensor, named: list[int], draws: int
) -> dict[int, Tensor]:
    """(samples, width) for each of the `named` views."""
    totals = {view: torch.zeros_like(features[view]) for view in named}
    whole = _margins(model, features, targets)[:, None]
    for draw in range(draws):
        partners, along = _partners(features), (draw + torch.rand(len(targets), 1)) / draws
        for chunk in in_chunks(np.arange(len(targets)), model.views, large=False):
            between = [x[chunk] for x in features]
            steps = {view: between[view] - partners[view][chunk] for view in named}
            for view, step in steps.items():
                between[view] = (between[view] - along[chunk] * step).requires_grad_()
            with torch.enable_grad():
                margin = _margins(model, between, targets[chunk]).sum()
            inputs = [between[view] for view in named]
            gradients = torch.autograd.grad(margin, inputs, materialize_grads=True)
            for view, gradient in zip(named, gradients, strict=True):
                falls = (gradient * steps[view]).nan_to_num(0, 0, 0)
                totals[view][chunk] += _harm(whole[chunk], falls) / draws
    return totals


def _shuffled_falls(
    model: Classifier, features: list[Tensor], targets: Tensor, parts: list[tuple[int, Any]]
) -> list[Tensor]:
    """For each part, which is a view's number and some of its features."""
    partners = _partners(features, [view for view, places in parts if places.all()])
    whole, harms = _margins(model, features, targets), []
    for view, places in parts:
        changed = [x.clone() if number == view else x for number, x in enumerate(features)]
        changed[view][:, places] = partners[view][:, places]
        harms.append(_harm(whole, whole - _margins(model, changed, targets)))
    return harms


@torch.no_grad()
def attribute(
    model: Classifier,
    loaders: Sequence[ViewLoader],
    rows: Rows,
    targets: Tensor,
    groups: Rows,
    runtime: Runtime,
    share: float,
) -> Attributions:
    """On some of the `rows`, which are that `share` of all test rows. A view whose features have
    no names counts as one. `targets` and `groups` cover the whole dataset.
    """
    width = sum(x.view.blank_features(x.preprocessor)[0].numel() for x in loaders)
    limit = share * np.clip(MAX_CELLS // width, MIN_ROWS, MAX_ROWS)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[: max(round(limit), 2)])
    features = map_samples(lambda _, views: views, model, loaders, rows, runtime)
    names = [np.array(_names(view), dtype=object) for view in model.views]
    named = [number for number, own in enumerate(names) if len(own)]
    stepwise: list[tuple[int, int]] = getattr(model.head, "stepwise_columns", list)()
    lone = [(v, 0) for v in named if len(set(names[v])) == 1]  # its gaps are a missing view
    columns = list(dict.fromkeys((v, names[v][at]) for v, at in lone + stepwise if v in named))
    shuffled = {(v, name): names[v] == name for v, name in columns[:MAX_SHUFFLED_COLUMNS]}
    wholes = {
        (v, x.name): np.ones(features[v].shape[1], bool)
        for v, x in enumerate(model.views)
        if v not in named
    }
    parts: dict[tuple[int, str], Any] = shuffled | wholes
    blocks = torch.from_numpy(pd.factorize(groups[rows])[0] % BLOCKS)
    membership = F.one_hot(blocks).T.to(model.dtype)
    draws, tables = int(np.clip(limit // len(rows), 1, MAX_DRAWS)), []
    with runtime.seeded("importance"):
        if named:
            gradients = _expected_gradients(model, features, targets[rows], named, draws)
            for view, values in gradients.items():
                index = pd.MultiIndex.from_product([[view], names[view]])
                table = pd.DataFrame((membership @ values).T.numpy(), index)
                tables.append(table.groupby(level=[0, 1], sort=False).sum())
        if parts:
            listed = [(view, places) for (view, _), places in parts.items()]
            falls = torch.stack(_shuffled_falls(model, features, targets[rows], listed))
            index = pd.MultiIndex.from_tuples(parts)
            tables.append(pd.DataFrame((falls @ membership.T).numpy(), index))
    table = pd.concat(tables)
    table = table[~table.index.duplicated(keep="last")]
    labels = [(model.views[view].name, name) for view, name in table.index]
    return Attributions(labels, table.to_numpy().T, membership.sum(1).numpy())


def _resampling_weights(block_counts: list[int]) -> Any:
    """(resamples, blocks): the models are drawn with replacement, and then each one's blocks."""
    rng, count = np.random.default_rng(0), len(block_counts)
    models = rng.multinomial(count, [1 / count] * count, RESAMPLES).T
    pairs = zip(models, block_counts, strict=True)
    return np.hstack([rng.multinomial(times * n, [1 / n] * n) for times, n in pairs])


def rank_features(
    by_model: Sequence[Attributions],
    loaders: Sequence[ViewLoader],
    rows: Rows,
    targets: Tensor,
    classes: Sequence[str],
) -> pd.DataFrame:
    """The table of `importance.csv`. `stability` is the share of resamples in which a feature is
    among the `TOP`, or the top quarter of few features.
    """
    tables = [
        pd.DataFrame(
            np.asarray(x.totals, np.float32).T, pd.MultiIndex.from_tuples(map(tuple, x.names))
        )
        for x in by_model
    ]
    totals = pd.concat(tables, axis=1, sort=False).fillna(0)  # the folds' vocabularies differ
    sizes, values = np.concatenate([x.sizes for x in by_model]), totals.to_numpy()
    weights = _resampling_weights([len(x.sizes) for x in by_model])
    resampled = torch.from_numpy((weights / (weights @ sizes)[:, None]) @ values.T)
    leaders = resampled.topk(min(TOP, max(len(values) // 4, 1))).indices
    is_top = torch.zeros_like(resampled).scatter_(1, leaders, 1) * (resampled > 0)
    importance = values.sum(1, dtype=float) / sizes.sum()
    unknown = 0 if len(sizes) >= MIN_BLOCKS else np.nan
    half_width = 1.96 * resampled.std(0).numpy() + unknown
    table = pd.DataFrame(totals.index.tolist(), columns=["view", "feature"]).assign(
        importance=importance,
        low=importance - half_width,
        high=importance + half_width,
        stability=is_top.mean(0).numpy() + unknown,
    )
    found = directions(loaders, rows, targets, classes)
    table["direction"] = [found.get(name, "") for name in totals.index]
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
