"""Samples in the order of time, where a random split lets a model look into the future."""

from dataclasses import replace

import numpy as np
import pandas as pd

from viewfuse.data.dataset import Dataset, texts
from viewfuse.data.grouping import group_codes
from viewfuse.errors import InputError, format_list
from viewfuse.formats.titles import match_titles
from viewfuse.settings import DataSettings

PERIODS = 20
MAX_LINKED = 0.75  # of the earlier samples; beyond that too few are left to train on
BLOCK_SHARE, STANDARD_ERRORS = 0.7, 4.0  # of the changes of label that chance would give


def _dates(dataset: Dataset) -> dict[str, pd.Series]:
    arrays = {name: data.values for name, data in dataset.views.items()}
    return {
        name: pd.Series(values)
        for name, values in arrays.items()
        if isinstance(values, np.ndarray) and values.dtype.kind == "M"
    }


def notes_on_blocks(dataset: Dataset) -> list[str]:
    """Say so if neighbours in time share their label far more often than chance would have it."""
    notes, targets = [], dataset.targets(dataset.classes)
    for name, dates in _dates(dataset).items() if dataset.splits is None else []:
        shuffled = dates[dates.notna() & (targets >= 0)].sample(frac=1, random_state=0)
        shuffled = shuffled[~pd.Index(group_codes(dataset)[shuffled.index]).duplicated()]
        labels = targets[shuffled.sort_values(kind="stable").index]
        by_chance = len(labels) - (np.bincount(labels) ** 2).sum() / max(len(labels), 1)
        limit = min(BLOCK_SHARE * by_chance, by_chance - STANDARD_ERRORS * (by_chance / 2) ** 0.5)
        if np.count_nonzero(np.diff(labels)) < limit:
            notes.append(
                f"The labels run in blocks of time by {name}, so a random split flatters a model "
                f'meant for later samples. To test on the latest, set data.split_by to "{name}".'
            )
    return notes


def with_time_split(dataset: Dataset, settings: DataSettings) -> Dataset:
    """The latest samples are the test. Validation holds out whole periods."""
    dates = _dates(dataset)
    if not (name := match_titles([settings.split_by], dates).get(settings.split_by or "")):
        raise InputError(
            f"{dataset.source}: has no column of dates {settings.split_by} (data.split_by); its "
            f"dates are: {format_list(list(dates)) or 'none'}"
        )
    is_labelled = dataset.targets(dataset.classes) >= 0
    places = dates[name].where(is_labelled).rank(method="min", pct=True)
    is_test, groups = (places > 1 - settings.test_share).to_numpy(), group_codes(dataset)
    is_linked = np.isin(groups, groups[is_test]) & ~is_test
    if settings.test_share and (not is_test.any() or is_linked[~is_test].mean() > MAX_LINKED):
        raise InputError(
            f"{dataset.source}: cannot be split by {name}, as too many samples share the latest "
            "date, or a group with the latest samples. Leave data.split_by out."
        )
    notes = [f"The {is_test.sum():,} samples from {dates[name][is_test].min()} on are the test."]
    if is_linked.any():
        notes.append(f"{is_linked.sum():,} earlier ones share their groups, and are not used.")
    if undated := int(dates[name].isna().sum()):
        notes.append(f"{undated:,} samples have no date, and count as earlier.")
    in_test = dates[name].where(is_test).rank(method="min", pct=True)
    numbers = np.where(is_test, 1 + in_test, places / (1 - settings.test_share)) * PERIODS
    dataset = replace(dataset, splits=texts(np.select([is_test, is_linked], ["test", ""], "train")))
    if dataset.groups is None:
        dataset = replace(dataset, groups=texts(np.ceil(numbers.round(6))), groups_are_periods=True)
    return dataset.with_notes(" ".join(notes)) if is_test.any() else dataset
