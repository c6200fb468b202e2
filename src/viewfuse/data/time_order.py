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
    """The latest samples are the test, with their groups. Validation holds out whole periods."""
    dates = _dates(dataset)
    if not (name := match_titles([settings.split_by], dates).get(settings.split_by or "")):
        raise InputError(
            f"{dataset.source}: has no column of dates {settings.split_by} (data.split_by); its "
            f"dates are: {format_list(list(dates)) or 'none'}"
        )
    latest = dates[name].groupby(group_codes(dataset)).transform("max")
    is_labelled = dataset.targets(dataset.classes) >= 0
    places = latest[is_labelled].rank(method="min", pct=True).reindex(latest.index)
    is_test = (places > 1 - settings.test_share).to_numpy()
    if settings.test_share and not is_test.any():
        raise InputError(
            f"{dataset.source}: too many samples share the latest {name} to split by it"
        )
    periods = texts(np.ceil(places * PERIODS / (1 - settings.test_share) - 1e-9))
    note = f"The {is_test.sum():,} samples from {latest[is_test].min()} on are the test."
    splits = texts(np.where(is_test, "test", "train"))
    groups = np.where(is_test, "test", periods) if dataset.groups is None else dataset.groups
    dataset = replace(dataset, splits=splits, groups=groups)
    return dataset.with_notes(note) if is_test.any() else dataset
