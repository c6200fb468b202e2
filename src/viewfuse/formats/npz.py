"""NumPy archives, within the stated limit and without pickles."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from viewfuse.errors import InputError, reading
from viewfuse.formats.matlab import MAX_ARRAY_BYTES


def load_npz(path: Path) -> dict[str, Any]:
    fix = "Save plain numeric or text arrays with numpy.savez; pickled objects are never opened."
    with reading(path, "a NumPy archive", fix), zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: unpacks to over {MAX_ARRAY_BYTES >> 30} GiB, the limit")
        with np.load(path, allow_pickle=False) as content:
            return dict(content)
