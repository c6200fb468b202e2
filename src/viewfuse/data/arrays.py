"""Named arrays, from MATLAB and NumPy files, in the conventions that researchers use."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from viewfuse.data.dataset import (
    Dataset,
    Request,
    join_splits,
    split_names,
    split_of,
    texts,
)
from viewfuse.data.matfile import MOST_ARRAY_BYTES, load_mat
from viewfuse.data.roles import TITLES
from viewfuse.errors import InputError, UnclearLabel, reading, some
from viewfuse.files import natural
from viewfuse.views.column import Column

_ROLES = TITLES | {
    "label": TITLES["label"] + r"|y|gt|gnd|truth|true_?labels?|ground_?truth|targets",
}


def read_arrays(path: Path, files: list[Path], request: Request) -> Dataset | None:
    if not path.is_file() or path.suffix.lower() not in (".mat", ".npz"):
        return None
    arrays = load_mat(path) if path.suffix.lower() == ".mat" else _load_npz(path)
    by_split: dict[str | None, dict[str, Any]] = {}
    for key in sorted(arrays, key=natural):
        split, rest = split_of(key)
        by_split.setdefault(split if rest else None, {})[rest or key] = arrays[key]
    unsplit = by_split.pop(None, {})
    if not by_split:
        return _assemble(path, unsplit, request)
    order = [name for name in ("train", "validation", "test") if name in by_split]
    joined = join_splits(path, {name: _assemble(path, by_split[name], request) for name in order})
    return joined.noting(
        *([f"Left out, having no split: {some(list(unsplit))}."] if unsplit else [])
    )


def _load_npz(path: Path) -> dict[str, Any]:
    fix = "Save plain numeric or text arrays with numpy.savez; pickled objects are never opened."
    with reading(path, "a NumPy archive", fix), zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_ARRAY_BYTES:
            raise InputError(f"{path}: unpacks to over {MOST_ARRAY_BYTES >> 30} GiB, the limit")
        with np.load(path, allow_pickle=False) as content:
            return {key: content[key] for key in content}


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


def _take_role(path: Path, arrays: dict[str, Any], role: str, request: Request) -> tuple[Any, Any]:
    wanted = getattr(request.options, role)
    usual = [key for key in arrays if re.fullmatch(_ROLES[role], key, re.IGNORECASE)]
    found = [key for key in arrays if key.casefold() == wanted.casefold()] if wanted else usual
    if len(found) > 1 or (not found and request.needs_labels and (wanted or role == "label")):
        raise (UnclearLabel if role == "label" else InputError)(
            f"{path}: cannot tell which array is the {role}. Choose from "
            f"{some(found or list(arrays), 12)} with "
            + ("--label." if role == "label" else f"the setting data.{role}.")
        )
    values = _vector(arrays[found[0]], found[0], path) if found else None
    for key in {*found, *usual}:  # another possible label is no feature either
        del arrays[key]
    return (found[0] if found else None), values


def _assemble(path: Path, arrays: dict[str, Any], request: Request) -> Dataset:
    arrays = {key: value for key, value in arrays.items() if key not in request.options.ignore}
    label_name, labels = _take_role(path, arrays, "label", request)
    ids, groups, splits = (
        _take_role(path, arrays, r, request)[1] for r in ("id", "group", "split")
    )
    views, skipped = {}, []
    for key, value in arrays.items():
        cell = isinstance(value, list)
        for number, matrix in enumerate(value if cell else [value], 1):
            name = f"{key}{number}" if cell else key
            numeric = getattr(matrix, "dtype", np.dtype(object)).kind in "biuf"
            if not numeric or matrix.ndim == 0 or 0 in matrix.shape:
                skipped.append(name)
            elif (
                matrix.ndim == 1
                and labels is not None
                and (not cell and (len(matrix) != len(labels) or np.array_equal(matrix, labels)))
            ):
                skipped.append(name)  # a list of settings, or the labels again
            else:
                count = None if labels is None else len(labels)
                views[name] = array_column(
                    name, _samples_first(path, name, matrix, count, request), request
                )
    return Dataset(
        path,
        views,
        labels=None if labels is None else texts(labels),
        ids=None if ids is None else texts(ids),
        groups=None if groups is None else texts(groups),
        splits=None if splits is None else split_names(splits, path),
        notes=[f"Left out, as no view: {some(skipped)}."] if skipped else [],
        label_source=label_name,
    )


def _samples_first(path: Path, name: str, matrix: Any, count: int | None, request: Request) -> Any:
    width, told = request.widths.get(name), request.options.samples_in
    if matrix.ndim == 1:  # MATLAB readers drop an axis of length one
        return (
            matrix[None] if count == 1 or (len(matrix) == width and not count) else matrix[:, None]
        )
    rows, columns = matrix.shape[0], matrix.shape[-1]
    if matrix.ndim == 2 and rows == columns and not told and path.suffix.lower() == ".mat":
        raise InputError(
            f"{path}: {name} is square, so its samples could be rows or columns. "
            'Set data.samples_in to "rows" or "columns".'
        )
    if rows == columns or not (count or width):
        last = told == "columns"
    else:
        last = columns == count if count else matrix.ndim == 2 and rows == width
    if not last:
        return matrix
    return matrix.T if matrix.ndim == 2 else np.moveaxis(matrix, -1, 0)


def array_column(name: str, values: Any, request: Request) -> Column:
    """A view from an array with its samples first. Stacks of pictures become image views."""
    if sp.issparse(values):
        return Column("features", sp.csr_array(values))
    if values.ndim == 4 and values.shape[1] in (1, 3) and values.shape[3] not in (1, 3):
        values = values.transpose(0, 2, 3, 1)
    pictured = values.ndim == 3 or (values.ndim == 4 and values.shape[3] in (1, 3))
    guess = "features"
    if pictured and min(values.shape[1:3]) >= 8:
        if "depth" in name.casefold():
            guess = "depth"
        elif values.min() >= 0 and values.max() <= (1 if values.dtype.kind == "f" else 255):
            guess = "image"
    kind = request.options.kinds.get(name, guess)
    if kind == "features":
        return Column(kind, values.reshape(len(values), -1))
    if values.ndim < 3:
        raise InputError(
            f"view {name} must be a stack of pictures, but its shape is {values.shape}"
        )
    return Column(kind, values[..., None] if values.ndim == 3 else values)
