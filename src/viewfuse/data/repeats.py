"""Find the identifiers that repeat, such as a patient's. Their rows must not be split up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.data.columns import Place, as_numbers, tabular_views
from viewfuse.data.dataset import Dataset
from viewfuse.data.id_titles import hints_at_id, is_measurement, names_entities, names_samples
from viewfuse.data.identifiers import IMPROBABLE_REPEATS, is_token
from viewfuse.data.label_copies import FEW_ROWS
from viewfuse.data.view_data import Rows, ViewData
from viewfuse.formats.titles import column_key

ENOUGH_GROUPS = 5  # for a fifth of them to be held out
# With fewer values, a column that decides the label is more likely a category or a dose.
MANY_CODES, MANY_WORDS_OR_NUMBERS = 10, 20
TINY_GROUP, SMALL_GROUP = 5, 25  # rows
SAMPLED_PAIRS, COMPARED_COLUMNS = 2000, 50
PURE, TIED, ALIKE = 0.95, 0.5, 0.5


def linked(count: int, codings: Sequence[Rows]) -> Rows:
    """A number per row, shared by rows that any chain of equal codes joins. -1 joins nothing."""
    ends = [np.zeros((2, 0), dtype=np.intp)]
    for codes in codings:
        rows = np.flatnonzero(codes >= 0)
        _, first, inverse = np.unique(codes[rows], return_index=True, return_inverse=True)
        ends.append(np.stack([rows, rows[first][inverse]]))
    start, end = np.hstack(ends)
    graph = sp.coo_array((np.ones(len(start), dtype=bool), (start, end)), shape=(count, count))
    from scipy.sparse.csgraph import connected_components  # slow to import

    return connected_components(graph, directed=False)[1].astype(np.intp)


class Repeats(NamedTuple):
    """A column whose values repeat, and how much rows that share one have in common."""

    values: int
    typical_size: float
    """Of the group that a random row is in."""
    label_tie: float
    """0 if such rows share a label no more often than other rows do, and 1 if always."""
    is_significant: bool
    """Whether there are too many such rows for chance to make them all share labels."""
    are_alike: bool
    """Whether they are also close in most other columns."""


@dataclass(frozen=True)
class GroupFinder:
    dataset: Dataset
    known: Rows
    """Rows that are linked already. Their likeness says nothing about another column."""

    def _pairs(self, codes: Rows) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Pairs of rows with the same value, and pairs whose values are close in order.

        An identifier's order means nothing, whereas rows of similar age are similar.
        """
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(codes >= 0))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        pairs = np.column_stack([rows[:-1], rows[1:]])
        pairs = rng.permutation(pairs[self.known[pairs[:, 0]] != self.known[pairs[:, 1]]])
        is_same = codes[pairs[:, 0]] == codes[pairs[:, 1]]
        return pairs[is_same][:SAMPLED_PAIRS], pairs[~is_same][:SAMPLED_PAIRS]

    def _are_alike(self, place: Place | None, same: Rows, near: Rows) -> bool:
        ratios: list[float] = []
        for name, data in tabular_views(self.dataset).items():
            positions = np.flatnonzero(~data.is_text)[:COMPARED_COLUMNS]
            if place and place.view == name:
                positions = positions[positions != place.position]
            part = ViewData(data.kind, getattr(data.values, "iloc", data.values)[:, positions])
            gaps = [
                pd.DataFrame(as_numbers(part, a) - as_numbers(part, b)).abs().mean()
                for a, b in (same.T, near.T)
            ]
            ratios += list((gaps[0] / gaps[1])[gaps[1] > 0].dropna())
        return len(ratios) >= 3 and bool(np.median(ratios) <= ALIKE)

    def measure(self, codes: Rows, place: Place | None, is_ordered: bool) -> Repeats:
        """`is_ordered` is for numbers that may be measurements."""
        sizes, (same, near) = np.bincount(codes[codes >= 0]), self._pairs(codes)
        targets = self.dataset.targets(self.dataset.classes)

        def labels_differ(pairs: Rows) -> NDArray[np.bool_]:
            labels = targets[pairs][(targets[pairs] >= 0).all(1)]
            return labels[:, 0] != labels[:, 1]

        shares = np.bincount(targets[targets >= 0]) / (targets >= 0).sum()
        by_chance, within, across = 1 - (shares**2).sum(), labels_differ(same), labels_differ(near)
        tie = 1 - within.mean() / by_chance if len(within) and by_chance else 0.0
        is_significant = bool(len(within) * by_chance >= IMPROBABLE_REPEATS)
        if is_ordered and across.sum() < 0.6 * by_chance * len(across):
            is_significant = False  # the label follows the number, as it may any measurement
        are_alike = len(same) > FEW_ROWS and len(near) > 1 and self._are_alike(place, same, near)
        size = (sizes**2).sum() / sizes.sum()
        return Repeats(len(sizes), size, tie, is_significant, are_alike)


def could_be_groups(title: str, cells: pd.Series, codes: Rows) -> bool:
    """A quick look, which rules out most categories and counts."""
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    if len(sizes) < 2 or sizes.max() < 2:
        return False
    if is_measurement(cells) and (names_samples(title) or not names_entities(title)):
        return False
    if hints_at_id(title):
        return True
    if len(sizes) < ENOUGH_GROUPS or sizes.max() > 0.3 * len(codes) or sizes.sum() <= FEW_ROWS:
        return False
    if cells.dtype == object and is_token(cells):
        return True
    # Numbers and names mark groups only if most rows are in one.
    return bool(2 * sizes[sizes > 1].sum() > len(codes))


def why_groups(title: str, cells: pd.Series, found: Repeats) -> str | None:
    """The sign that a repeating column is an identifier rather than a feature, if there is one."""
    is_text, enough = cells.dtype == object, found.values >= ENOUGH_GROUPS
    is_pure, is_tied = found.label_tie >= PURE, found.label_tie >= TIED
    is_small = found.typical_size <= SMALL_GROUP
    has_digits = not is_text or cells.dropna().astype(str).str.contains(r"\d").mean() > 0.9
    is_code = is_text and has_digits and is_token(cells)
    has_many = found.values >= (MANY_CODES if is_code else MANY_WORDS_OR_NUMBERS)
    if names_entities(title):
        # A group may be an age band, an animal a species, and a subject history.
        is_plain = enough and has_digits and column_key(title) not in ("group", "groups")
        if is_pure or is_plain or has_many or found.typical_size <= TINY_GROUP:
            return "its title names whom or what samples come from, and its values repeat"
    elif hints_at_id(title) and enough and (is_tied or found.are_alike):
        return "its title marks an id, and its values repeat"
    if is_code and found.values > max(cells.count() / 2, FEW_ROWS):
        return "it holds codes, of which few repeat"
    if is_pure and found.is_significant and has_many and (is_code or is_small):
        return "rows that share one of its many values share their label"
    is_suspect = (is_pure and is_code) or (
        has_many and (is_pure or (is_small and (is_tied or is_code)))
    )
    return "rows that share a value are nearly alike" if found.are_alike and is_suspect else None
