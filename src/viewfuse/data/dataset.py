"""The dataset type: named views, with labels, ids, groups and splits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from viewfuse.data.schema import TableSchema
from viewfuse.data.view_data import Rows, ViewData, item_digest
from viewfuse.errors import InputError, format_list
from viewfuse.files import natural_key
from viewfuse.storage import digest

Texts = NDArray[np.object_]


def texts(values: Iterable[object]) -> Texts:
    """Labels, ids or groups as text. 3.0 becomes "3", and a missing value becomes ""."""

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
    views: dict[str, ViewData]
    labels: Texts | None = None
    ids: Texts | None = None
    groups: Texts | None = None
    splits: Texts | None = None
    notes: Sequence[str] = ()
    mirror_safe: bool = False
    """Whether the source is known to keep its labels under a horizontal flip."""
    label_source: str | None = None
    """The column that the labels came from, for a run to look for again."""
    tables: dict[str, TableSchema] = field(default_factory=dict)
    """How each table was read, by the name of the view that it gave."""
    unsorted_view: str | None = None
    """A wide table's view, whose columns are yet to be sorted into several."""
    copies: Rows | None = None
    """A number per sample, which it shares with its copies."""
    weights: NDArray[np.float64] | None = None
    """How much each sample counts in training."""
    groups_are_periods: bool = False
    """Whether the groups are stretches of time that a split made, and not patients or objects."""

    def __post_init__(self) -> None:
        if not self.views:
            raise InputError(f"{self.source}: holds no features, images or meshes to learn from")
        lengths = {name: len(data) for name, data in self.views.items()}
        for name in ("labels", "ids", "groups", "splits"):
            if (values := getattr(self, name)) is not None:
                lengths[name] = len(values)
        if len(set(lengths.values())) > 1:
            listed = format_list([f"{name} has {count}" for name, count in lengths.items()], 12)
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
        return sorted(set(() if self.labels is None else self.labels) - {""}, key=natural_key)

    @property
    def test_rows(self) -> Rows:
        """The data's own test split, or failing that its validation split."""
        splits = np.array([]) if self.splits is None else self.splits
        return np.flatnonzero(splits == ("test" if "test" in splits.tolist() else "validation"))

    def files(self) -> Iterator[Path]:
        """Those that hold its samples."""
        for data in self.views.values():
            for item in data.values if data.needs_decoding else []:
                parts = item if isinstance(item, list) else [item]
                paths = (getattr(part, "path", part) for part in parts)
                yield from (path for path in paths if isinstance(path, Path))

    def targets(self, classes: Sequence[str]) -> NDArray[np.int64]:
        """Each label's index in `classes`, or -1."""
        labels = np.full(len(self), "") if self.labels is None else self.labels
        return pd.Index(classes).get_indexer(pd.Index(labels)).astype(np.int64)

    def take(self, rows: Rows) -> Self:
        chosen: dict[str, Any] = {
            name: values[rows]
            for name in ("labels", "groups", "splits", "copies", "weights")
            if (values := getattr(self, name)) is not None
        }
        views = {name: data.take(rows) for name, data in self.views.items()}
        return replace(self, views=views, ids=self.names[rows], **chosen)

    def with_splits_of(self, other: Dataset) -> Self:
        """Take each sample's split from another reading of the same files."""
        if other.splits is None:
            return self
        rows = pd.Index(other.names).get_indexer(pd.Index(self.names))
        return replace(self, splits=np.where(self.splits == "", "", other.splits[rows]))

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def missing_view_notes(self) -> list[str]:
        notes = []
        for name, data in self.views.items():
            if not data.present.any():
                notes.append(f"No sample has the view {name}, so the other views decide.")
            elif not data.present.all():
                ids = list(self.names[~data.present])
                who = f"{len(ids)} samples lack" if len(ids) > 1 else "1 sample lacks"
                notes.append(f"{who} the view {name}: {format_list(ids, 3)}.")
        return notes

    def fingerprint(self) -> dict[str, str]:
        """A digest of each part's content, to tell whether data has changed and where."""
        views = self.views.items()
        parts = {f"view {name}": str(item_digest(data.digests)) for name, data in views}
        for name in ("labels", "groups", "splits"):
            values = getattr(self, name)
            parts[name] = digest(None if values is None else values.tolist())
        return parts
