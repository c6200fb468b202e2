"""Divide samples into training, validation and test rows, by class and by group."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from viewfuse.data.dataset import Dataset
from viewfuse.data.grouping import group_codes, groups_across_splits
from viewfuse.data.view_data import Rows
from viewfuse.errors import InputError, format_list
from viewfuse.settings import DataSettings

VALIDATION_SHARE = 0.15
MAX_VALIDATION_ROWS = 2500


class Split(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows

    @property
    def development(self) -> Rows:
        """The rows that learning may see: all but the test rows."""
        return np.sort(np.concatenate([self.train, self.validation]))


def _positions(dataset: Dataset, rows: Rows, seed: int) -> tuple[NDArray[np.float64], Rows, Rows]:
    """Shuffle each class's groups. Per row: its group's position from 0 to 1 within the class,
    its rank there, and the class's number of groups. A mixed group joins its rarest class.
    """
    rng = np.random.default_rng(seed)
    labels = dataset.targets(dataset.classes)[rows]
    table = pd.DataFrame({"group": group_codes(dataset)[rows], "label": labels})
    rarest_first = table.iloc[np.argsort(np.bincount(labels)[labels], kind="stable")]
    groups = rarest_first.groupby("group")["label"].agg(["first", "size"])
    groups = groups.iloc[rng.permutation(len(groups))]
    by_class = groups.groupby("first")["size"]
    # A random point within the group, so that rounding favours no side over many small classes.
    within = rng.random(labels.max() + 1)[groups["first"]] * groups["size"]
    position = (by_class.cumsum() - within) / by_class.transform("sum")
    found = pd.DataFrame(
        {"position": position, "rank": by_class.cumcount(), "count": by_class.transform("size")}
    )
    found = found.loc[table["group"]]
    return found["position"].to_numpy(), found["rank"].to_numpy(), found["count"].to_numpy()


def hold_out(
    dataset: Dataset, rows: Rows, share: float, seed: int, every_class: bool = False
) -> tuple[Rows, Rows]:
    """The kept and the held rows. Each class keeps at least one group."""
    if not share:
        return rows, rows[:0]
    position, rank, count = _positions(dataset, rows, seed)
    held = ((position < share) | (every_class & (rank == 0))) & (rank < count - 1)
    return rows[~held], rows[held]


def _with_validation(
    dataset: Dataset, development: Rows, test: Rows, settings: DataSettings, seed: int
) -> Split:
    share = settings.validation_share
    if share is None:
        share = min(VALIDATION_SHARE, MAX_VALIDATION_ROWS / len(development))
    return Split(*hold_out(dataset, development, share, seed + 1), test)


def labelled_rows(dataset: Dataset) -> Rows:
    if dataset.labels is None:
        raise InputError(f"{dataset.source}: has no labels. Name them with --label.")
    rows = np.flatnonzero(dataset.labels != "")
    classes = dataset.classes
    if len(classes) < 2:
        raise InputError(
            f"{dataset.source}: has only one class ({format_list(classes) or 'empty'}), and a "
            "classifier needs two or more. Add samples, or choose another label with --label."
        )
    if len(rows) > 50 and len(classes) > 0.8 * len(rows):
        raise InputError(
            f"{dataset.source}: its {len(rows)} labels take {len(classes)} values, so they look "
            "like ids or measurements. Choose a column of classes with --label."
        )
    return rows


def make_split(dataset: Dataset, settings: DataSettings, seed: int) -> Split:
    """The data's own split where it has one. Its validation part is the test if it has no other."""
    rows = labelled_rows(dataset)
    sides = np.full(len(rows), "train") if dataset.splits is None else dataset.splits[rows]
    train, validation, test = (rows[sides == name] for name in ("train", "validation", "test"))
    if not len(train):
        raise InputError(f"{dataset.source}: has no training samples; add a train split")
    if dataset.groups is not None and (shared := groups_across_splits(dataset, dataset.groups)):
        raise InputError(
            f"{dataset.source}: groups {format_list(shared)} lie in more than one split, which "
            "would inflate the accuracy. Move each to one side, or remove the split."
        )
    if not len(test):
        validation, test = test, validation
    if not len(test):
        train, test = hold_out(dataset, train, settings.test_share, seed, every_class=True)
        if settings.test_share and not len(test) and dataset.groups is not None:
            raise InputError(
                f"{dataset.source}: each class lies in one group, so none can be held out. If the "
                "group column names no patient or object, list it in data.ignore."
            )
    if settings.max_samples:
        train, validation, test = (
            subsample(dataset, part, settings.max_samples, seed)
            for part in (train, validation, test)
        )
    if len(validation):
        return Split(train, validation, test)
    return _with_validation(dataset, train, test, settings, seed)


def subsample(dataset: Dataset, rows: Rows, limit: int, seed: int) -> Rows:
    """At most `limit` of the rows: one of each class first, then in the classes' proportions."""
    if len(rows) <= limit:
        return rows
    rows = np.random.default_rng(seed).permutation(rows)
    by_class = pd.Series(rows).groupby(dataset.targets(dataset.classes)[rows])
    position = (by_class.cumcount() / by_class.transform("size")).to_numpy()
    return np.sort(rows[np.argsort(position, kind="stable")[:limit]])


def fold_numbers(
    dataset: Dataset, rows: Rows, folds: int, seed: int, keep_classes: bool = False
) -> Rows:
    """Each row's fold, by class and by group. With `keep_classes`, a class's only group gets -1."""
    position, _, groups_in_class = _positions(dataset, rows, seed)
    # Cutting by rank over all classes fills every fold, even when classes are smaller than that.
    distinct, rank = np.unique(position, return_inverse=True)
    return np.where(keep_classes & (groups_in_class == 1), -1, rank * folds // len(distinct))


def make_folds(dataset: Dataset, folds: int, settings: DataSettings, seed: int) -> list[Split]:
    """Splits in which every labelled sample is tested once. The data's own test part stays out."""
    rows = np.setdiff1d(labelled_rows(dataset), dataset.test_rows)
    groups = group_codes(dataset)[rows]
    if len(set(groups)) < folds:
        raise InputError(
            f"{dataset.source}: {len(set(groups))} samples or groups cannot fill {folds} folds; "
            "ask for fewer"
        )
    fold = fold_numbers(dataset, rows, folds, seed)
    return [
        _with_validation(dataset, rows[fold != k], rows[fold == k], settings, seed)
        for k in range(folds)
    ]
