"""Find samples that are copies of one another, in all views or in one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.data.dataset import Dataset
from viewfuse.data.repeats import linked
from viewfuse.data.view_data import Rows, ViewData, combined_digests
from viewfuse.errors import format_list

CHANCE_COPIES = 0.1  # a row that chance would repeat this often is common, and no copy
PLACEHOLDER_SHARE = 0.05  # one view's value in more samples than this stands for "none"
MAX_LINKED_SHARE = 0.2
DETAILED_VIEW = 10  # columns; in fewer, different samples may well agree
COPIED_COLUMNS = 16
CHARACTER_ENTROPY = 0.4  # in nats; low, since people often write the same phrases
Booleans = NDArray[np.bool_]
SIDES = ["train", "validation", "test"]


def _columns(data: ViewData) -> Iterator[NDArray[Any]]:
    """A few are copied at a time, since stepping down an array's column is slow."""
    cells = getattr(data.values, "iloc", data.values)
    for start in range(0, data.values.shape[1], COPIED_COLUMNS):
        yield from np.ascontiguousarray(np.asarray(cells[:, start : start + COPIED_COLUMNS]).T)


def _log_probability(data: ViewData, rows: Rows, enough: float) -> NDArray[np.float64]:
    """Of drawing each row's values column by column. It stops once all are below `enough`."""
    if data.is_column:  # a date may well recur, and a short text
        lengths = [len(x) if isinstance(x, str) else 0 for x in data.values[rows]]
        return -CHARACTER_ENTROPY * np.array(lengths, dtype=float)
    if not data.is_tabular:
        return np.where(data.present[rows], -np.inf, 0.0)
    if sp.issparse(data.values):
        is_set = (data.values != 0).astype(float)
        return is_set[rows] @ np.log(np.maximum(is_set.sum(0), 1) / len(data))
    total, is_present = np.zeros(len(rows)), data.present[rows]
    for column in _columns(data):
        if (total[is_present] < enough).all():
            break
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        total += np.log(np.bincount(codes)[codes[rows]] / len(data))
    return np.where(data.present[rows], total, 0.0)


def is_distinctive(views: list[ViewData], rows: Rows) -> Booleans:
    """Whether chance is unlikely to repeat each row. Rows of a few yes-or-no columns recur."""
    enough = math.log(CHANCE_COPIES / len(views[0]))
    return np.sum([_log_probability(data, rows, enough) for data in views], axis=0) < enough


def copy_codes(views: list[ViewData]) -> Rows:
    """A number shared by the samples that are equal in all these views, and -1 for the rest."""
    codes = pd.factorize(combined_digests([data.contents for data in views]))[0]
    repeated = np.flatnonzero(np.bincount(codes)[codes] > 1)
    is_copy = np.zeros(len(codes), dtype=bool)
    usual, strict = (math.log(CHANCE_COPIES / len(codes) / x) for x in (1, 10 * len(codes)))
    log_chances = np.sum([_log_probability(data, repeated, strict) for data in views], axis=0)
    is_copy[repeated] = log_chances < usual
    if is_copy.mean() < 2 * CHANCE_COPIES:  # chance may explain so few, so ask more of each
        is_copy[repeated] = log_chances < strict
    return np.where(is_copy, codes, -1)


def _copies_in_one_view(dataset: Dataset, copies: Rows) -> list[Rows]:
    """Such as one photo in two rows. Links that would chain most samples together are no use."""
    codings, count = [copies], len(dataset)
    for data in dataset.views.values() if len(dataset.views) > 1 else []:
        if data.is_tabular and data.values.shape[1] < DETAILED_VIEW:
            continue
        codes = copy_codes([data])
        codes[np.bincount(codes + 1)[codes + 1] > max(PLACEHOLDER_SHARE * count, 2)] = -1
        if np.bincount(linked(count, [*codings, codes])).max() <= max(MAX_LINKED_SHARE * count, 2):
            codings.append(codes)
    return codings


def _without_copies_across_splits(dataset: Dataset, copies: Rows) -> Dataset:
    """The held-out samples stay as the data has them, so their copies leave the training."""
    if dataset.splits is None:
        return dataset
    sides = pd.Series(pd.Index(SIDES).get_indexer(pd.Index(dataset.splits)))
    is_labelled = dataset.targets(dataset.classes) >= 0
    last_side = sides.where(is_labelled).groupby(copies).transform("max")
    is_leak = (copies >= 0) & (sides < last_side).to_numpy()
    if not is_leak.any() or "train" not in dataset.splits:
        return dataset
    if is_leak[dataset.splits == "train"].mean() > 0.5:
        note = "The data's own split is not used, as most training samples are held out too."
        return replace(dataset, splits=None).with_notes(note)
    note = (
        f"{is_leak.sum()} samples are copies of held-out ones, and so are not trained on: "
        f"{format_list(list(dataset.names[is_leak]), 3)}."
    )
    return replace(dataset, splits=np.where(is_leak, "", dataset.splits)).with_notes(note)


def check_copies(dataset: Dataset) -> Dataset:
    """The dataset with its copies linked, so that no split parts them."""
    copies = copy_codes(list(dataset.views.values()))
    codes = linked(len(dataset), _copies_in_one_view(dataset, copies))
    if not len(repeats := np.flatnonzero(pd.Series(codes).duplicated())):
        return dataset
    note = (
        f"{len(repeats)} samples repeat an earlier one, in whole or in one view, such as "
        f"{dataset.names[repeats[0]]}. Each stays with its copies when samples are held out."
    )
    return _without_copies_across_splits(replace(dataset, copies=codes).with_notes(note), copies)
