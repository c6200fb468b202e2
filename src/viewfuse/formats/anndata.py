"""AnnData and MuData files."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from viewfuse.errors import InputError, reading, require_extra
from viewfuse.formats.matlab import MAX_ARRAY_BYTES

SUFFIXES = {".h5ad", ".h5mu"}


class Modality(NamedTuple):
    matrix: Any
    samples: pd.Index
    features: list[str]


def _unpacked_bytes(path: Path) -> int:
    import h5py

    sizes: list[int] = []
    with h5py.File(path, "r") as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)


def read_annotated(path: Path) -> tuple[dict[str, Modality], pd.DataFrame]:
    """Each modality's `X`, and the table `obs` with a row for every sample."""
    is_multimodal = path.suffix.lower() == ".h5mu"
    require_extra(path, "anndata", *(["mudata"] if is_multimodal else []))
    import anndata

    # They warn at length of older layouts, which they read all the same.
    with reading(path, "AnnData", "Write it again."), warnings.catch_warnings(action="ignore"):
        if _unpacked_bytes(path) > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: unpacks to over {MAX_ARRAY_BYTES >> 30} GiB, the limit")
        if is_multimodal:
            import mudata

            whole: Any = mudata.read_h5mu(path)
            parts: dict[str, Any] = dict(whole.mod)
        else:
            whole = anndata.read_h5ad(path)
            parts = {"X": whole}
    samples = whole.obs
    for part in parts.values() if is_multimodal else []:
        if not part.obs_names.is_unique:
            raise InputError(f"{path}: a sample's name repeats. Call obs_names_make_unique.")
        samples = samples.combine_first(part.obs.astype(object)).reindex(whole.obs_names)
    modalities = {
        name: Modality(part.X, part.obs_names, list(map(str, part.var_names)))
        for name, part in parts.items()
        if part.X is not None
    }
    return modalities, samples
