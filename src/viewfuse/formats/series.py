"""One sample's series, from a NumPy file or a table with a row for each moment."""

import re
from contextlib import suppress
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


def is_clock(title: str) -> bool:
    return bool(_CLOCK.fullmatch(column_key(title)))


def read_series(path: Path) -> NDArray[Any] | pd.DataFrame:
    with reading(path, "a series", "Save plain numbers, with numpy.save or as CSV."):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of 1 GiB for one series. Cut it up.")
        if path.suffix.lower() == ".npy":
            return np.array(np.load(path, "r"), dtype=float)  # mapping checks the header's claim
        cells = read_csv(path, ReadSettings(), Expected(is_clock, is_clock)).cells.dropna(how="all")
    for title in text_titles(cells):
        with suppress(ValueError):
            cells[title] = cells[title].astype(float)
    return cells


def channel_titles(tables: list[pd.DataFrame]) -> list[str]:
    """The columns that are signals. A clock, which only rises, or a column that is constant in
    each file would tell when or whom a recording is of.
    """

    def is_signal(title: str) -> bool:
        columns = [table[title].dropna() for table in tables if title in table]
        if is_clock(title) or 2 * sum(x.dtype.kind not in "biuf" for x in columns) > len(columns):
            return False
        columns = [x.astype(float) for x in columns if x.dtype.kind in "biuf"]
        is_constant = all(x.nunique() <= 1 for x in columns)
        return not is_constant and not all((x.diff()[1:] > 0).all() for x in columns)

    titles = tables[0].columns.tolist()
    return titles if len(titles) == 1 else list(filter(is_signal, titles))
