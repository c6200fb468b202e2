"""One view of every sample, as a reader found it."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.errors import reading
from viewfuse.storage import digest, file_digest

Rows = NDArray[np.intp]
Intrinsics = tuple[float, float, float, float]


class DepthFile(NamedTuple):
    """A depth image whose data set says more about it than its pixels do."""

    path: Path
    intrinsics: Intrinsics | None = None
    encoding: str | None = None


def files_of(item: object) -> list[Path]:
    if isinstance(item, DepthFile):
        return [item.path]
    if isinstance(item, list):
        return [path for part in item for path in files_of(part)]
    return [item] if isinstance(item, Path) else []


def _item_digest(item: object) -> str:
    if isinstance(item, np.ndarray):
        return hashlib.sha256(item.tobytes()).hexdigest()
    if isinstance(item, list):
        return digest(*map(_item_digest, item))
    for path in files_of(item):
        with reading(path, "a file", "Restore it, or remove the sample."):
            return file_digest(path) + (digest(*item[1:]) if isinstance(item, DepthFile) else "")
    return ""


@dataclass(frozen=True)
class Column:
    """For features, `values` is a matrix, a CSR array or a data frame. For pictures it is an array
    of them, or a list with a path, array, list of either (a ring) or None for each sample.
    """

    kind: str
    values: Any

    def __len__(self) -> int:
        return len(self.values) if isinstance(self.values, list) else self.values.shape[0]

    @property
    def in_files(self) -> bool:
        return isinstance(self.values, list)

    def take(self, rows: Rows) -> Self:
        if self.in_files:
            return replace(self, values=[self.values[row] for row in rows])
        frame = isinstance(self.values, pd.DataFrame)
        return replace(self, values=self.values.iloc[rows] if frame else self.values[rows])

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        if self.in_files:
            return np.array([item is not None for item in self.values], dtype=bool)
        if self.kind == "features" and not sp.issparse(self.values):
            return np.logical_not(np.asarray(pd.isna(self.values)).all(1))
        return np.ones(len(self), dtype=bool)

    @cached_property
    def digests(self) -> list[str]:
        """A fingerprint of each sample's content."""
        values = self.values
        if isinstance(values, pd.DataFrame):
            return list(map(str, pd.util.hash_pandas_object(values, index=False)))
        if sp.issparse(values):
            spans = map(slice, values.indptr[:-1], values.indptr[1:])
            return [_item_digest([values.indices[span], values.data[span]]) for span in spans]
        return [_item_digest(item) for item in values]
