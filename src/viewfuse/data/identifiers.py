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
from viewfuse.data.id_titles import hints_at_id, is_measurement, names_entities, names_samples
from viewfuse.data.label_copies import FEW_ROWS

MAX_INTEGER_COLUMNS = 100  # a view with more holds counts or pixels
UNIQUE_SHARE = 0.9
IMPROBABLE_REPEATS = 15  # where chance would give this many, it gives none 3 times in 10 million
_DATE = re.compile(r"\d{1,4}[-./]\w{1,9}[-./]\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d.*")


def suspects(dataset: Dataset, kept: Container[Place]) -> Iterator[tuple[Place, pd.Series]]:
    """The columns that could be identifiers, with their cells: text, whole numbers, numbers that
    only rise, and those titled as people are.
    """
    for name, data in tabular_views(dataset).items():
        titles = titles_of(name, data)
        values = as_numbers(data, np.sort(sampled_rows(np.arange(len(data)), data)))
        values = np.nan_to_num(values, posinf=0, neginf=0)
        is_suspect = ~(values % 1).any(0)
        if (is_suspect & ~data.is_text).sum() > MAX_INTEGER_COLUMNS:
            is_distinct = (np.diff(np.sort(values, axis=0), axis=0) != 0).mean(0) > UNIQUE_SHARE
            is_suspect &= data.is_text | is_distinct | np.array(list(map(hints_at_id, titles)))
        is_suspect |= (np.diff(values, axis=0) > 0).all(0) & (len(values) > FEW_ROWS)
        is_suspect |= np.array([names_entities(t) and not names_samples(t) for t in titles])
        for position in np.flatnonzero(is_suspect).tolist():
            if (place := Place(name, position, titles[position])) not in kept:
                yield place, cells_at(dataset, place)


def labels_run_in_blocks(dataset: Dataset) -> bool:
    """Whether the rows are sorted by class, so that a row's place gives its label away."""
    targets = dataset.targets(dataset.classes)
    changes = np.count_nonzero(np.diff(targets[targets >= 0]))
    by_chance = len(targets) - (np.bincount(targets + 1) ** 2).sum() / len(targets)
    return bool(changes <= max(2 * len(dataset.classes), 0.05 * by_chance))


def is_token(cells: pd.Series) -> bool:
    """Whether text is single words or codes, rather than sentences or dates."""
    first = [str(cell).strip() for cell in cells.dropna().iloc[:100]]
    return 10 * sum(" " in cell or bool(_DATE.fullmatch(cell)) for cell in first) < len(first)


def why_unique(title: str, cells: pd.Series, labels_in_blocks: bool) -> str | None:
    """The sign that a column has a value of its own for each sample, if there is one."""
    filled, is_whole = cells.dropna(), not is_measurement(cells)
    count, distinct = len(filled), filled.nunique()
    if count > 1 and distinct == count and hints_at_id(title) and is_whole:
        return "its title and its distinct values mark an id"
    if count <= FEW_ROWS or distinct <= UNIQUE_SHARE * count:
        return None
    if cells.dtype == object:  # a code that repeats now and then marks a group, judged apart
        is_group = distinct < count and is_token(cells)
        return None if is_group else "nearly every row has its own text"
    if distinct < count and hints_at_id(title):
        return None
    steps = np.diff(filled.drop_duplicates())
    is_sorted = max((steps > 0).mean(), (steps < 0).mean()) >= 0.95
    if is_sorted and (labels_in_blocks or (is_whole and np.median(np.abs(steps)) == 1)):
        return "its numbers run in the order of the rows, like ids"
    # Measurements packed so densely would repeat, as birthdays do in a crowd.
    expected_repeats = count**2 / (2 * (np.ptp(filled) + 1))
    if is_whole and expected_repeats > IMPROBABLE_REPEATS * (1 + count - distinct):
        return "its whole numbers lie close together but do not repeat, like ids"
    return None
