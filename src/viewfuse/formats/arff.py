"""Weka's ARFF files."""

from pathlib import Path

import pandas as pd

from viewfuse.errors import InputError, reading
from viewfuse.formats.csv import MAX_BYTES


def read_arff(path: Path) -> pd.DataFrame:
    from scipy.io.arff import loadarff

    fix = "If it has sparse rows, string attributes or accents, save it as CSV."
    with reading(path, "an ARFF table", fix), path.open(encoding="utf-8-sig") as file:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 30} GiB for a table")
        table = pd.DataFrame(loadarff(file)[0])
        for title in table.select_dtypes(object):
            names = table[title].str.decode("ascii").str.strip("'\"").astype(object)
            table[title] = names.where(names != "?")
    return table
