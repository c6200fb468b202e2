"""Find the columns that say which sample or whose it is, rather than what it is like."""

import re
from collections.abc import Container, Iterator

import numpy as np
import pandas as pd

from viewfuse.data.columns import (
    Place,
    as_numbers,
    cells_at,
    sampled_rows,
    tabular_views,
    titles_of,
)
from viewfuse.data.dataset import Dataset
from viewfuse.data.id_titles import hints_at_id, is_measurement
from viewfuse.data.label_copies import FEW_ROWS

MAX_INTEGER_COLUMNS = 100  # a view with more holds counts or pixels
UNIQUE_SHARE = 0.9
IMPROBABLE_REPEATS = 15  # where chance would give this many, it gives none 3 times in 10 million
_DATE = re.compile(r"\d{1,4}[-./]\w{1,9}[-./]\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d.*")


def suspects(dataset: Dataset, kept: Container[Place]) -> Iterator[tuple[Place, pd.Series]]:
    """The columns that could be identifiers, with their cells: text, and whole numbers."""
    for name, data in tabular_views(dataset).items():
        titles = titles_of(name, data)
        values = as_numbers(data, np.sort(sampled_rows(np.arange(len(data)), data)))
        is_suspect = ~(np.nan_to_num(values, posinf=0, neginf=0) % 1).any(0)
        if (is_suspect & ~data.is_text).sum() > MAX_INTEGER_COLUMNS:
            is_distinct = (np.diff(np.sort(values, axis=0), axis=0) != 0).all(0)
            is_suspect &= data.is_text | is_distinct | np.array(list(map(hints_at_id, titles)))
        for position in np.flatnonzero(is_suspect):
            place = Place(name, int(position), titles[position])
            if place not in kept and not is_measurement(cells := cells_at(dataset, place)):
                yield place, cells


def is_token(cells: pd.Series) -> bool:
    """Whether text is single words or codes, rather than sentences or dates."""
    first = [str(cell).strip() for cell in cells.dropna().iloc[:100]]
    return 10 * sum(" " in cell or bool(_DATE.fullmatch(cell)) for cell in first) < len(first)


def why_unique(title: str, cells: pd.Series) -> str | None:
    """The sign that a column has a value of its own for each sample, if there is one."""
    filled = cells.dropna()
    count, distinct = len(filled), filled.nunique()
    if count > 1 and distinct == count and hints_at_id(title):
        return "its title and its distinct values mark an id"
    if cells.dtype == object:
        # A code that repeats now and then marks a group, which is judged apart.
        is_free = distinct > UNIQUE_SHARE * count and (distinct == count or not is_token(cells))
        return "nearly every row has its own text" if count > FEW_ROWS and is_free else None
    if count <= FEW_ROWS or distinct < count:
        return None
    rising = (np.diff(filled) > 0).mean()
    if max(rising, 1 - rising) >= 0.95:
        return "its whole numbers run in order and never repeat, like ids"
    # Measurements packed so densely would repeat, as birthdays do in a crowd.
    if count**2 / (2 * (np.ptp(filled) + 1)) > IMPROBABLE_REPEATS:
        return "its whole numbers lie close together and never repeat, like ids"
    return None
