"""Views that a Python caller holds: arrays, data frames, sparse matrices or lists of paths."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data import Dataset
from viewfuse.errors import InputError
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.tables import table_schema


def from_memory(views: Mapping[str, Any], request: ReadRequest) -> Dataset:
    """None is a missing view."""
    given = {str(name): values for name, values in views.items() if values is not None}
    found, tables, notes = {}, {}, list[str]()
    for name, values in given.items():
        found[name] = request.view_data(name, _as_values(name, values, request), notes)
        if request.for_training and isinstance(values, pd.DataFrame):
            tables[name] = table_schema(values, list(map(str, values)), {}, request.settings, "")
    return Dataset("the input", found, notes=notes, tables=tables)


def _as_values(name: str, values: Any, request: ReadRequest) -> Any:
    if isinstance(values, pd.DataFrame):
        return values
    if sp.issparse(values):
        return sp.csr_array(values)
    if isinstance(values, str | os.PathLike):
        values = [values]
    has_items = name in request.settings.kinds and name not in request.widths
    if isinstance(values, list | tuple) and (has_items or any(map(_is_path, values))):
        return [_item(item) for item in values]
    try:
        values = np.asarray(values)
        values = values if values.dtype.kind in "biuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"view {name} must hold numbers, or be a data frame: {error}") from None
    if values.ndim == 1 and len(values) == request.widths.get(name, 0) > 1:
        return values[None]
    if values.ndim < 2:
        raise InputError(f"view {name} must be (samples, features), but is {values.shape}")
    return values


def _is_path(item: object) -> bool:
    first = item[0] if isinstance(item, list | tuple) and item else item
    return isinstance(first, str | os.PathLike)


def _item(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [_item(part) for part in item if part is not None] or None
    if item is None:
        return None
    return Path(item) if isinstance(item, str | os.PathLike) else np.asarray(item)
