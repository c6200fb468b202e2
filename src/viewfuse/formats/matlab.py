"""MATLAB files of every version, within the stated limits."""

import math
import warnings
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from viewfuse.errors import InputError, reading

MAX_ARRAY_BYTES = 16 * 2**30
MAX_SPARSE_SIDE = 50_000_000
BEST_COMPRESSION = 1100  # zlib cannot do better


def _claimed_cells(path: Path) -> int:
    """How many values the headers promise, read without loading any of them."""
    import h5py
    from scipy.io import whosmat

    if not h5py.is_hdf5(path):
        return sum(math.prod(shape) for _, shape, kind in whosmat(path) if kind != "sparse")
    sizes: list[int] = []

    def visit(name: str, link: Any) -> None:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or getattr(item, "external", None) or getattr(item, "is_virtual", False):
            raise ValueError("it points to data elsewhere")
        sizes.append(getattr(item, "size", 0) or 0)

    with h5py.File(path) as file:
        file.visititems_links(visit)
    return sum(sizes)


def _check_sparse(value: Any) -> None:
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            _check_sparse(part)
    elif sp.issparse(value):
        if max(value.shape) > MAX_SPARSE_SIDE:
            raise ValueError(f"a sparse matrix has over {MAX_SPARSE_SIDE:,} rows or columns")
        value.tocsc().check_format(full_check=True)  # SciPy trusts the indices from here on


def load_mat(path: Path) -> dict[str, Any]:
    """The file's variables. A cell is a list, and a struct's fields stand beside the others."""
    from pymatreader import read_mat

    fix = "It may be damaged: download it again, or save it anew from MATLAB."
    with reading(path, "a MATLAB file", fix), warnings.catch_warnings(action="ignore"):
        cells = _claimed_cells(path)
        if cells > path.stat().st_size * BEST_COMPRESSION:
            raise ValueError("its header claims more data than it holds")
        if cells * 4 > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: holds over {MAX_ARRAY_BYTES >> 30} GiB of arrays, the limit")
        content = read_mat(path)
        _check_sparse(content)
    variables: dict[str, Any] = {}
    for key, value in content.items():
        if not key.startswith(("__", "#")):
            variables.update(value if isinstance(value, dict) else {key: value})
    return variables
