"""Named views, labels, groups and splits."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.config import DataOptions
from viewfuse.errors import InputError, some
from viewfuse.files import natural
from viewfuse.storage import digest
from viewfuse.views.column import Column, Rows

Texts = NDArray[np.object_]
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Request:
    """What a reader is asked for. When predicting, `widths` holds the run's feature views."""

    options: DataOptions = field(default_factory=DataOptions)
    needs_labels: bool = True
    widths: dict[str, int] = field(default_factory=dict)


def texts(values: Iterable[object]) -> Texts:
    """Labels, ids or groups as text. 3.0 becomes "3", and a gap becomes ""."""

    def text(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return "" if pd.isna(value) else str(value).strip()

    values = values.tolist() if isinstance(values, np.ndarray) else values
    return np.array([text(value) for value in values], dtype=object)


@dataclass(frozen=True)
class Dataset:
    """`labels`, `groups` and `splits` hold text, which is empty where it is unknown."""

    source: Path | str
    views: dict[str, Column]
    labels: Texts | None = None
    ids: Texts | None = None
    groups: Texts | None = None
    splits: Texts | None = None
    notes: Sequence[str] = ()
    mirror_safe: bool = False
    """Whether the source is known to keep its labels under a horizontal flip."""
    label_source: str | None = None
    """The column that the labels came from, for a run to look for again."""

    def __post_init__(self) -> None:
        if not self.views:
            raise InputError(f"{self.source}: holds no features, images or meshes to learn from")
        lengths = {name: len(column) for name, column in self.views.items()}
        for name in ("labels", "ids", "groups", "splits"):
            if (values := getattr(self, name)) is not None:
                lengths[name] = len(values)
        if len(set(lengths.values())) > 1:
            listed = some([f"{name} has {count}" for name, count in lengths.items()], 12)
            raise InputError(
                f"{self.source}: the views differ in length ({listed}). Give each one row per "
                "sample, and leave a row empty where a sample lacks that view."
            )
        if not len(self):
            raise InputError(f"{self.source}: holds no samples")

    def __len__(self) -> int:
        return len(next(iter(self.views.values())))

    @property
    def names(self) -> Texts:
        """The ids, or else row numbers from 0."""
        return texts(range(len(self))) if self.ids is None else self.ids

    @property
    def classes(self) -> list[str]:
        return sorted(set(() if self.labels is None else self.labels) - {""}, key=natural)

    @property
    def test_rows(self) -> Rows:
        """The data's own test split, or failing that its validation split."""
        splits = np.array([]) if self.splits is None else self.splits
        return np.flatnonzero(splits == ("test" if "test" in splits.tolist() else "validation"))

    def targets(self, classes: Sequence[str]) -> NDArray[np.int64]:
        """Each label's place in `classes`, or -1."""
        labels = np.full(len(self), "") if self.labels is None else self.labels
        return pd.Index(classes).get_indexer(pd.Index(labels)).astype(np.int64)

    def take(self, rows: Rows) -> Self:
        chosen: dict[str, Any] = {
            name: values[rows]
            for name in ("labels", "groups", "splits")
            if (values := getattr(self, name)) is not None
        }
        views = {name: column.take(rows) for name, column in self.views.items()}
        return replace(self, views=views, ids=self.names[rows], **chosen)

    def with_splits_of(self, other: "Dataset") -> Self:
        """Take each sample's split from another reading of the same files."""
        if other.splits is None:
            return self
        return replace(
            self, splits=other.splits[pd.Index(other.names).get_indexer(pd.Index(self.names))]
        )

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def fingerprint(self) -> dict[str, str]:
        """A digest of each part's content, to tell whether data has changed and where."""
        parts = {f"view {name}": digest(column.digests) for name, column in self.views.items()}
        for name in ("labels", "groups", "splits"):
            values = getattr(self, name)
            parts[name] = digest(None if values is None else values.tolist())
        return parts


def split_of(name: str) -> tuple[str | None, str]:
    """The split that a word in the name marks, as in x1_train, and the rest of the name."""
    words = re.split(r"([/_ .-])", name)
    splits = [SPLIT_NAMES[word.casefold()] for word in words if word.casefold() in SPLIT_NAMES]
    rest = "".join(word for word in words if word.casefold() not in SPLIT_NAMES)
    return (splits[0], rest.strip("/_ .-")) if splits else (None, name)


def split_names(values: Iterable[object], source: object) -> Texts:
    given = [value.casefold() for value in texts(values)]
    if unknown := sorted(set(given) - set(SPLIT_NAMES)):
        raise InputError(
            f"{source}: the split must be train, validation or test in every row, but it holds "
            f"{some(list(map(repr, unknown)))}"
        )
    return texts(SPLIT_NAMES[value] for value in given)


def join_splits(source: Path, parts: dict[str, Dataset]) -> Dataset:
    """One dataset from those of its splits."""
    first = next(iter(parts.values()))

    def stack(name: str) -> Column:
        values = [part.views[name].values for part in parts.values()]
        if isinstance(values[0], pd.DataFrame):
            if len({frozenset(table.columns) for table in values}) > 1:
                raise InputError(f"{source}: view {name} has other columns in each split")
            return Column(first.views[name].kind, pd.concat(values, ignore_index=True))
        if len({table.shape[1:] for table in values}) > 1:
            raise InputError(f"{source}: view {name} has another width in each split")
        sparse = any(map(sp.issparse, values))
        joined = sp.csr_array(sp.vstack(values)) if sparse else np.concatenate(values)
        return Column(first.views[name].kind, joined)

    def gather(name: str) -> Texts | None:
        found = [getattr(part, name) for part in parts.values()]
        if all(values is None for values in found):
            return None
        gaps = [texts([""] * len(part)) for part in parts.values()]
        return np.concatenate([g if f is None else f for f, g in zip(found, gaps, strict=True)])

    if any(part.views.keys() != first.views.keys() for part in parts.values()):
        listed = "; ".join(f"{split} has {some(list(part.views))}" for split, part in parts.items())
        raise InputError(f"{source}: the splits hold different views ({listed})")
    return replace(
        first,
        source=source,
        views={name: stack(name) for name in first.views},
        labels=gather("labels"),
        ids=gather("ids"),
        groups=gather("groups"),
        splits=texts(split for split, part in parts.items() for _ in range(len(part))),
    )
