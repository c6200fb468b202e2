"""Named arrays, from MATLAB and NumPy files, in the conventions that researchers use."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data import Dataset, texts
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.files import natural_key
from viewfuse.formats.matlab import load_mat
from viewfuse.formats.npz import load_npz
from viewfuse.formats.titles import match_titles
from viewfuse.loading.named_splits import join_splits, split_names, split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import LABEL_TITLES

_ROLES = {
    "label": LABEL_TITLES + r"|y|gt|gnd|truth|true_?labels?|ground_?truth|targets",
    "id": r"ids?|sample_?(ids?|names?)",
    "group": r"groups?(_?id)?",
    "split": r"splits?",
}


def read_arrays(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    if not path.is_file() or path.suffix.lower() not in (".mat", ".npz"):
        return None
    arrays = load_mat(path) if path.suffix.lower() == ".mat" else load_npz(path)
    by_split: dict[str | None, dict[str, Any]] = {}
    for key in sorted(arrays.keys() - request.ignored(arrays), key=natural_key):
        split, rest = split_of(key)
        by_split.setdefault(split if rest else None, {})[rest or key] = arrays[key]
    unsplit = by_split.pop(None, {})
    split_keys = [key for key in arrays if key not in unsplit and not request.ignored([key])]
    if not by_split:
        return _assemble(path, unsplit, request)
    if _is_whole(unsplit, request) and not any(_is_whole(x, request) for x in by_split.values()):
        note = f"Left out, as they hold no labelled split: {format_list(split_keys)}."
        return _assemble(path, unsplit, request).with_notes(note)
    order = [name for name in ("train", "validation", "test") if name in by_split]
    joined = join_splits(path, {name: _assemble(path, by_split[name], request) for name in order})
    note = f"Left out, having no split: {format_list(list(unsplit))}."
    return joined.with_notes(note) if unsplit else joined


def _named(arrays: dict[str, Any], role: str, request: ReadRequest) -> list[str]:
    """The arrays whose names give them the role."""
    if wanted := getattr(request.settings, role):
        return list(match_titles([wanted], arrays).values())
    return [key for key in arrays if re.fullmatch(_ROLES[role], key, re.IGNORECASE)]


def _is_whole(arrays: dict[str, Any], request: ReadRequest) -> bool:
    """Whether they are a labelled dataset by themselves."""
    return len(arrays) > 1 and bool(_named(arrays, "label", request))


def _vector(value: Any, name: str, path: Path) -> Any:
    """A role's values. A cell may hold one copy for each view, and labels may be one-hot."""
    if isinstance(value, list) and value and np.size(value[0]) > 1:
        if not all(np.array_equal(value[0], copy) for copy in value):
            raise InputError(f"{path}: the copies in {name} differ, so the views are not aligned")
        value = value[0]
    values = np.atleast_1d(np.squeeze(value.toarray() if sp.issparse(value) else value))
    if values.ndim == 2 and values.dtype.kind in "biuf":
        for axis in (1, 0):
            if ((values == 1).sum(axis) == 1).all() and ((values > 0).sum(axis) == 1).all():
                return values.argmax(axis)
    if values.ndim != 1 or values.dtype.kind not in "biufSU":
        raise InputError(f"{path}: {name} must hold one value per sample, but is {values.shape}")
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def _take_role(
    path: Path, arrays: dict[str, Any], role: str, request: ReadRequest
) -> tuple[Any, Any]:
    wanted, found = getattr(request.settings, role), _named(arrays, role, request)
    if len(found) > 1 or (not found and request.for_training and (wanted or role == "label")):
        raise (UnclearLabel if role == "label" else InputError)(
            f"{path}: cannot tell which array is the {role}. Choose from "
            f"{format_list(found or list(arrays), 12)} with "
            + ("--label." if role == "label" else f"the setting data.{role}.")
        )
    return (found[0], _vector(arrays.pop(found[0]), found[0], path)) if found else (None, None)


def _as_column(name: str, value: Any, count: int | None) -> pd.DataFrame | None:
    """A text for each sample, such as its site or its patient."""
    is_text_array = isinstance(value, np.ndarray) and value.dtype.kind in "SU" and value.ndim == 1
    is_text_cell = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if not (is_text_array or is_text_cell) or count not in (None, len(value)) or not len(value):
        return None
    return pd.DataFrame({name: texts(np.asarray(value).astype(str))}, dtype=object)


def _assemble(path: Path, arrays: dict[str, Any], request: ReadRequest) -> Dataset:
    ignored = request.ignored(arrays)
    arrays = {key: value for key, value in arrays.items() if key not in ignored}
    label_name, labels = _take_role(path, arrays, "label", request)
    ids, groups, splits = (
        _take_role(path, arrays, r, request)[1] for r in ("id", "group", "split")
    )
    views, skipped, notes = {}, [], list[str]()
    count = None if labels is None else len(labels)
    samples_in = request.settings.samples_in or _orientation(path, arrays, count, request)
    for key, value in arrays.items():
        is_wanted = request.for_training or key in request.widths
        if is_wanted and (column := _as_column(key, value, count)) is not None:
            views[key] = request.view_data(key, column, notes)
            continue
        is_cell = isinstance(value, list)
        for number, matrix in enumerate(value if is_cell else [value], 1):
            name = f"{key}{number}" if is_cell else key
            is_numeric = getattr(matrix, "dtype", np.dtype(object)).kind in "biuf"
            if not is_numeric or matrix.ndim == 0 or 0 in matrix.shape:
                skipped.append(name)
            elif matrix.ndim == 1 and not is_cell and count not in (None, 1, len(matrix)):
                skipped.append(name)  # a list of settings, say
            else:
                matrix = _samples_first(
                    path, name, matrix, count, request.widths.get(name), samples_in
                )
                values = sp.csr_array(matrix) if sp.issparse(matrix) else matrix
                views[name] = request.view_data(name, values, notes)
    return Dataset(
        path,
        views,
        labels=None if labels is None else texts(labels),
        ids=None if ids is None else texts(ids),
        groups=None if groups is None else texts(groups),
        splits=None if splits is None else split_names(splits, path),
        notes=[*notes, f"Left out, as no view: {format_list(skipped)}."] if skipped else notes,
        label_source=label_name,
    )


def _orientation(
    path: Path, arrays: dict[str, Any], count: int | None, request: ReadRequest
) -> str | None:
    """Which way a MATLAB file's oblong matrices lie, if all agree. Its square ones then do too."""
    ways = set()
    for key, value in arrays.items() if path.suffix.lower() == ".mat" else []:
        for number, matrix in enumerate(value if isinstance(value, list) else [value], 1):
            width = request.widths.get(f"{key}{number}" if isinstance(value, list) else key)
            rows, columns = matrix.shape if getattr(matrix, "ndim", 0) == 2 else (0, 0)
            if rows != columns and (rows == count or columns == width):
                ways.add("rows")
            elif rows != columns and (columns == count or rows == width):
                ways.add("columns")
    return ways.pop() if len(ways) == 1 else None


def _is_symmetric(matrix: Any) -> bool:
    return not (matrix != matrix.T).sum()


def _samples_first(
    path: Path, name: str, matrix: Any, count: int | None, width: int | None, samples_in: str | None
) -> Any:
    if matrix.ndim == 1:  # MATLAB readers drop an axis of length one
        is_one_sample = count == 1 or (len(matrix) == width and not count)
        return matrix[None] if is_one_sample else matrix[:, None]
    rows, columns = matrix.shape[0], matrix.shape[-1]
    is_open = matrix.ndim == 2 and rows == columns and path.suffix.lower() == ".mat"
    if is_open and not samples_in and not _is_symmetric(matrix):
        raise InputError(
            f"{path}: {name} is square, so its samples could be rows or columns. "
            'Set data.samples_in to "rows" or "columns".'
        )
    if rows == columns or not (count or width):
        samples_last = samples_in == "columns"
    else:
        samples_last = columns == count if count else matrix.ndim == 2 and rows == width
    if not samples_last:
        return matrix
    return matrix.T if matrix.ndim == 2 else np.moveaxis(matrix, -1, 0)
