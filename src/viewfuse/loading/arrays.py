"""Named arrays, from MATLAB and NumPy files, in the conventions that researchers use."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from viewfuse.data import Dataset, texts
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.files import natural_key
from viewfuse.formats.matlab import load_mat
from viewfuse.formats.npz import load_npz
from viewfuse.loading.named_splits import join_splits, split_names, split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import TITLES

_ROLES = TITLES | {
    "label": TITLES["label"] + r"|y|gt|gnd|truth|true_?labels?|ground_?truth|targets"
}


def read_arrays(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    if not path.is_file() or path.suffix.lower() not in (".mat", ".npz"):
        return None
    arrays = load_mat(path) if path.suffix.lower() == ".mat" else load_npz(path)
    by_split: dict[str | None, dict[str, Any]] = {}
    for key in sorted(arrays, key=natural_key):
        split, rest = split_of(key)
        by_split.setdefault(split if rest else None, {})[rest or key] = arrays[key]
    unsplit = by_split.pop(None, {})
    if not by_split:
        return _assemble(path, unsplit, request)
    order = [name for name in ("train", "validation", "test") if name in by_split]
    joined = join_splits(path, {name: _assemble(path, by_split[name], request) for name in order})
    note = f"Left out, having no split: {format_list(list(unsplit))}."
    return joined.with_notes(note) if unsplit else joined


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
    wanted = getattr(request.settings, role)
    usual = [key for key in arrays if re.fullmatch(_ROLES[role], key, re.IGNORECASE)]
    found = [key for key in arrays if key.casefold() == wanted.casefold()] if wanted else usual
    if len(found) > 1 or (not found and request.for_training and (wanted or role == "label")):
        raise (UnclearLabel if role == "label" else InputError)(
            f"{path}: cannot tell which array is the {role}. Choose from "
            f"{format_list(found or list(arrays), 12)} with "
            + ("--label." if role == "label" else f"the setting data.{role}.")
        )
    values = _vector(arrays[found[0]], found[0], path) if found else None
    for key in {*found, *usual}:  # another possible label is no feature either
        del arrays[key]
    return (found[0] if found else None), values


def _assemble(path: Path, arrays: dict[str, Any], request: ReadRequest) -> Dataset:
    arrays = {key: value for key, value in arrays.items() if key not in request.settings.ignore}
    label_name, labels = _take_role(path, arrays, "label", request)
    ids, groups, splits = (
        _take_role(path, arrays, r, request)[1] for r in ("id", "group", "split")
    )
    views, skipped, notes = {}, [], list[str]()
    count = None if labels is None else len(labels)
    for key, value in arrays.items():
        is_cell = isinstance(value, list)
        for number, matrix in enumerate(value if is_cell else [value], 1):
            name = f"{key}{number}" if is_cell else key
            is_numeric = getattr(matrix, "dtype", np.dtype(object)).kind in "biuf"
            if not is_numeric or matrix.ndim == 0 or 0 in matrix.shape:
                skipped.append(name)
            elif matrix.ndim == 1 and not is_cell and count not in (None, len(matrix)):
                skipped.append(name)  # a list of settings, say
            else:
                matrix = _samples_first(path, name, matrix, count, request)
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


def _samples_first(
    path: Path, name: str, matrix: Any, count: int | None, request: ReadRequest
) -> Any:
    width, samples_in = request.widths.get(name), request.settings.samples_in
    if matrix.ndim == 1:  # MATLAB readers drop an axis of length one
        is_one_sample = count == 1 or (len(matrix) == width and not count)
        return matrix[None] if is_one_sample else matrix[:, None]
    rows, columns = matrix.shape[0], matrix.shape[-1]
    if matrix.ndim == 2 and rows == columns and not samples_in and path.suffix.lower() == ".mat":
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
