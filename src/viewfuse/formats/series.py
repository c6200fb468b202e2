"""One sample's series, from a NumPy file or a table with a row for each moment."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from viewfuse.errors import InputError, reading
from viewfuse.formats.csv import Expected, read_csv
from viewfuse.formats.titles import column_key, text_titles
from viewfuse.settings import ReadSettings

MAX_BYTES = 2**30
_CLOCK = re.compile(r"|t|index|(date|date_?time|time|timestamp|seconds|elapsed|frame)([ _(].*)?")


def _is_clock(title: str) -> bool:
    return bool(_CLOCK.fullmatch(column_key(title)))


def read_series(path: Path) -> NDArray[Any] | pd.DataFrame:
    """A table comes without its column of times."""
    with reading(path, "a series", "Save plain numbers, with numpy.save or as CSV."):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of 1 GiB for one series. Cut it up.")
        if path.suffix.lower() == ".npy":
            return np.array(np.load(path, "r"), dtype=float)  # mapping checks the header's claim
        table = read_csv(path, ReadSettings(), Expected(_is_clock, _is_clock))
        cells = table.cells.drop(
            columns=[title for title in table.titles if _is_clock(title)]
        ).dropna(how="all")
        return cells.astype(dict.fromkeys(text_titles(cells), float))
