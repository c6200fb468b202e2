"""Divide samples into training, validation and test rows, by class and by group."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from viewfuse.config import DataOptions
from viewfuse.data.dataset import Dataset
from viewfuse.errors import InputError, some
from viewfuse.views.column import Rows

VALIDATION_SHARE = 0.15
MOST_VALIDATION_ROWS = 2500


class Split(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows

    @property
    def known(self) -> Rows:
        """The rows that learning may see."""
        return np.sort(np.concatenate([self.train, self.validation]))


def group_codes(dataset: Dataset) -> Rows:
    """A number per sample, shared by those of one group and by copies of the same files."""
    codes = np.arange(len(dataset))
    filed = [column.digests for column in dataset.views.values() if column.in_files]
    content = ["".join(parts) for parts in zip(*filed, strict=True)]
    shared = [
        np.asarray(keys, dtype=object) for keys in (dataset.groups, content) if keys is not None
    ]
    links = [(pd.factorize(keys)[0], keys != "") for keys in shared if keys.any()]
    while True:
        before = codes
        for keys, known in links:
            codes = np.where(known, pd.Series(codes).groupby(keys).transform("min"), codes)
        if np.array_equal(before, codes):
            return codes


def _positions(dataset: Dataset, rows: Rows, seed: int) -> tuple[NDArray[np.float64], Rows, Rows]:
    """Shuffle each class's groups. Per row: its group's place from 0 to 1 in the class's line,
    its rank there, and the number of groups in the line. A mixed group joins its rarest class.
    """
    rng = np.random.default_rng(seed)
    labels = dataset.targets(dataset.classes)[rows]
    table = pd.DataFrame({"group": group_codes(dataset)[rows], "label": labels})
    rarest_first = table.iloc[np.argsort(np.bincount(labels)[labels], kind="stable")]
    groups = rarest_first.groupby("group")["label"].agg(["first", "size"])
    groups = groups.iloc[rng.permutation(len(groups))]
    line = groups.groupby("first")["size"]
    # A random point within the group, so that rounding favours no side over many small classes.
    within = rng.random(labels.max() + 1)[groups["first"]] * groups["size"]
    place = (line.cumsum() - within) / line.transform("sum")
    found = pd.DataFrame({"place": place, "rank": line.cumcount(), "count": line.transform("size")})
    found = found.loc[table["group"]]
    return found["place"].to_numpy(), found["rank"].to_numpy(), found["count"].to_numpy()


def hold_out(
    dataset: Dataset, rows: Rows, share: float, seed: int, every_class: bool = False
) -> tuple[Rows, Rows]:
    """The kept and the held rows. Each class keeps at least one group."""
    if not share:
        return rows, rows[:0]
    place, rank, count = _positions(dataset, rows, seed)
    held = ((place < share) | (every_class & (rank == 0))) & (rank < count - 1)
    return rows[~held], rows[held]


def _with_validation(
    dataset: Dataset, known: Rows, test: Rows, options: DataOptions, seed: int
) -> Split:
    share = options.validation_share
    if share is None:
        share = min(VALIDATION_SHARE, MOST_VALIDATION_ROWS / len(known))
    return Split(*hold_out(dataset, known, share, seed + 1), test)


def labelled_rows(dataset: Dataset) -> Rows:
    if dataset.labels is None:
        raise InputError(f"{dataset.source}: has no labels. Name them with --label.")
    rows = np.flatnonzero(dataset.labels != "")
    classes = dataset.classes
    if len(classes) < 2:
        raise InputError(
            f"{dataset.source}: has only one class ({some(classes) or 'empty'}), and a classifier "
            "needs two or more. Add samples, or choose another label with --label."
        )
    if len(rows) > 50 and len(classes) > 0.8 * len(rows):
        raise InputError(
            f"{dataset.source}: its {len(rows)} labels take {len(classes)} values, so they look "
            "like ids or measurements. Choose a column of classes with --label."
        )
    return rows


def make_split(dataset: Dataset, options: DataOptions, seed: int) -> Split:
    """The data's own split where it has one. Its validation part is the test if it has no other."""
    rows = labelled_rows(dataset)
    own = np.full(len(rows), "train") if dataset.splits is None else dataset.splits[rows]
    train, validation, test = (rows[own == name] for name in ("train", "validation", "test"))
    if not len(train):
        raise InputError(f"{dataset.source}: has no training samples; add a train split")
    if dataset.groups is not None:
        sides = pd.Series(own).groupby(dataset.groups[rows]).nunique().drop("", errors="ignore")
        if shared := list(sides.index[sides > 1]):
            raise InputError(
                f"{dataset.source}: groups {some(shared)} lie in more than one split, which would "
                "inflate the accuracy. Move each to one side, or remove the split."
            )
    if not len(test):
        validation, test = test, validation
    if not len(test):
        train, test = hold_out(dataset, train, options.test_share, seed, every_class=True)
        if options.test_share and not len(test) and dataset.groups is not None:
            raise InputError(
                f"{dataset.source}: each class lies in one group, so none can be held out. If the "
                "group column names no patient or object, list it in data.ignore."
            )
    if options.max_samples:
        train, validation, test = (
            thin(dataset, part, options.max_samples, seed) for part in (train, validation, test)
        )
    if len(validation):
        return Split(train, validation, test)
    return _with_validation(dataset, train, test, options, seed)


def thin(dataset: Dataset, rows: Rows, most: int, seed: int) -> Rows:
    """At most `most` of the rows: one of each class first, then in the classes' proportions."""
    if len(rows) <= most:
        return rows
    rows = np.random.default_rng(seed).permutation(rows)
    line = pd.Series(rows).groupby(dataset.targets(dataset.classes)[rows])
    place = (line.cumcount() / line.transform("size")).to_numpy()
    return np.sort(rows[np.argsort(place, kind="stable")[:most]])


def make_folds(dataset: Dataset, folds: int, options: DataOptions, seed: int) -> list[Split]:
    """Splits in which every labelled sample is tested once. The data's own test part stays out."""
    rows = np.setdiff1d(labelled_rows(dataset), dataset.test_rows)
    place, _, _ = _positions(dataset, rows, seed)
    groups = group_codes(dataset)[rows]
    if len(set(groups)) < folds:
        raise InputError(
            f"{dataset.source}: {len(set(groups))} samples or groups cannot fill {folds} folds; "
            "ask for fewer"
        )
    # Cutting all classes' lines by rank fills every fold, even when classes are smaller than that.
    fold = ((pd.Series(place).rank(method="dense") - 1) * folds // len(set(place))).to_numpy()
    return [
        _with_validation(dataset, rows[fold != k], rows[fold == k], options, seed)
        for k in range(folds)
    ]
