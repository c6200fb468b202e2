"""Find the columns that give the label away: under other names, with slips, or one-hot."""

from collections.abc import Container

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from viewfuse.data.columns import (
    Place,
    as_numbers,
    cells_at,
    sampled_rows,
    tabular_views,
    titles_of,
    value_codes,
)
from viewfuse.data.dataset import Dataset, texts
from viewfuse.data.view_data import Rows, ViewData

FEW_ROWS = 20  # with no more than this, a true feature can match the label by chance
TOLERANCE = 0.02  # of the mistakes that guessing would make; a strong feature makes more
SAME_SPELLING = 0.97  # of the rows, for a column in the label's own words


def same_partition(first: object, second: object) -> bool:
    """Whether two columns put the same rows together, whatever they call them."""
    codes = [pd.factorize(np.asarray(column))[0] for column in (first, second)]
    return bool((codes[0] == codes[1]).all())


def _may_follow_the_label(data: ViewData, rows: Rows, targets: Rows) -> Rows:
    """A quick look at all columns: which rarely differ between samples of one class?"""
    rows = sampled_rows(rows, data)
    values = as_numbers(data, rows).clip(-1e300, 1e300)  # an infinite one is refused later
    order = np.argsort(targets[rows], kind="stable")
    same_class = np.diff(targets[rows][order]) == 0
    changes = (np.abs(np.diff(values, axis=0)) > 0).sum(0)
    changes_within = (np.abs(np.diff(values[order], axis=0)[same_class]) > 0).sum(0)
    return np.flatnonzero((changes > 0) & (4 * changes_within <= changes))


def _determines(cause: pd.Series, effect: pd.Series) -> bool:
    """Whether each value of `cause` nearly always comes with one value of `effect`."""
    pairs = pd.DataFrame({"cause": cause, "effect": effect}).value_counts()
    mistakes = len(effect) - pairs.groupby("cause").max().sum()
    mistakes_by_guessing = len(effect) - effect.value_counts().max()
    return bool(mistakes_by_guessing and mistakes <= TOLERANCE * mistakes_by_guessing)


def _is_copy(cells: pd.Series, labels: pd.Series) -> bool:
    """Either where it is filled in, or with a gap as one more value."""
    is_filled, codes = cells.notna(), pd.Series(value_codes(cells))
    if cells.dtype == object and is_filled.sum() > FEW_ROWS:
        spellings = pd.Series(texts(cells)).str.casefold() == labels.str.casefold()
        if spellings[is_filled].mean() >= SAME_SPELLING and _varies_alike(spellings, labels):
            return True
    for values, classes in ((codes[is_filled], labels[is_filled]), (codes, labels)):
        if len(values) > FEW_ROWS and _determines(values, classes) and _determines(classes, values):
            return True
    return False


def _varies_alike(agrees: pd.Series, labels: pd.Series) -> bool:
    """A column of zeros also agrees with a rare label, but never on the rare class."""
    return bool(agrees.groupby(labels).mean().min() > 0.5)


def _marked_class(cells: pd.Series, labels: pd.Series) -> str | None:
    """The one class that a column of two values sets apart from all others."""
    if cells.nunique() != 2 or not _determines(labels, cells.fillna(cells.mode()[0])):
        return None
    is_marked = (cells == cells.dropna().max()).groupby(labels).mean() > 0.5
    return str(is_marked.idxmax()) if is_marked.sum() == 1 else None


def gaps_copy_label(is_gap: NDArray[np.bool_], labels: pd.Series) -> bool:
    """As with a date of death, which only one class has."""
    gaps = pd.Series(is_gap)
    return len(gaps) > FEW_ROWS and _determines(gaps, labels) and _determines(labels, gaps)


def _gaps_may_follow_the_label(data: ViewData, rows: Rows, targets: Rows) -> Rows:
    rows = sampled_rows(rows, data)
    if not isinstance(data.values, pd.DataFrame) or len(set(targets[rows])) != 2:
        return rows[:0]
    is_first = targets[rows] == targets[rows[0]]
    gaps = data.take(rows).values.isna().to_numpy()
    return np.flatnonzero(np.abs(gaps[is_first].mean(0) - gaps[~is_first].mean(0)) > 0.9)


def find_label_copies(dataset: Dataset, rows: Rows, kept: Container[Place]) -> list[Place]:
    """Judged on `rows`, which have labels."""
    assert dataset.labels is not None
    labels, targets = pd.Series(dataset.labels[rows]), dataset.targets(dataset.classes)
    copies = []
    for name, data in tabular_views(dataset).items():
        titles, indicators = titles_of(name, data), dict[Place, str]()
        by_values = _may_follow_the_label(data, rows, targets)
        for position in np.union1d(by_values, _gaps_may_follow_the_label(data, rows, targets)):
            if (place := Place(name, int(position), titles[position])) in kept:
                continue
            cells = cells_at(dataset, place).iloc[rows].reset_index(drop=True)
            if len(rows) <= FEW_ROWS:
                is_telling = 2 ** len(rows) > len(titles) ** 2  # else chance may do it
                if is_telling and (texts(cells) == labels).all():
                    copies.append(place)
            elif _is_copy(cells, labels) or gaps_copy_label(cells.isna().to_numpy(), labels):
                copies.append(place)
            elif not data.is_text[position] and (marked := _marked_class(cells, labels)):
                indicators[place] = marked
        # A true feature may mark one class. One for nearly every class is the label, one-hot.
        if len(set(indicators.values())) >= max(0.9 * (labels.nunique() - 1), 2):
            copies += indicators
    return copies
