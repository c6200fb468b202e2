"""Parquet files."""

from pathlib import Path

import pandas as pd

from viewfuse.errors import InputError, reading, require_extra

MAX_CELLS = 2_000_000_000


def read_parquet(path: Path) -> pd.DataFrame:
    require_extra(path, "pyarrow")
    from pyarrow.parquet import read_metadata

    with reading(path, "a Parquet table", "Write it again, or as CSV."):
        sizes = read_metadata(path)
        if sizes.num_rows * sizes.num_columns > MAX_CELLS:
            raise InputError(f"{path}: has over {MAX_CELLS:,} cells, the limit. Select fewer.")
        return pd.read_parquet(path)
