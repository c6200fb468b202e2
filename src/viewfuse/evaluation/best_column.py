"""The one column that predicts best alone. If it rivals the model, it may be a leak."""

from typing import Any, NamedTuple

import numpy as np

from viewfuse.data import Dataset, Rows
from viewfuse.data.columns import Place, as_numbers, cells_at, tabular_views, titles_of, value_codes

MIN_ROWS, MAX_ROWS, MAX_CELLS = 100, 2000, 4_000_000
SHORTLIST = 3
MAX_TREE_ROWS = 20_000


class BestColumn(NamedTuple):
    view: str
    column: str
    predicted: Any


def _screen(values: Any, labels: Rows) -> list[Any]:
    """Two scores for each column: how far apart the classes' means are, and how often neighbours
    in its order share a class, which also finds codes and bands.
    """
    order = np.argsort(values.T, axis=1, kind="stable")
    in_order = labels[order]
    filled = np.where(np.isnan(values), np.fmin.reduce(values), values)
    centred = np.nan_to_num(filled - filled.mean(0))
    indicators = labels[:, None] == np.unique(labels)
    between = ((centred.T @ indicators) ** 2 / indicators.sum(0)).sum(1)
    return [between / (centred**2).sum(0).clip(1e-300), (np.diff(in_order) == 0).sum(1)]


def _shortlist(dataset: Dataset, names: list[str], rows: Rows, targets: Rows) -> list[Place]:
    views = {name: data for name, data in tabular_views(dataset).items() if name in names}
    places = [
        Place(name, position, title)
        for name, data in views.items()
        for position, title in enumerate(titles_of(name, data))
    ]
    if not places:
        return []
    rows = rows[: np.clip(MAX_CELLS // len(places), MIN_ROWS, MAX_ROWS)]
    scores = np.hstack([_screen(as_numbers(x, rows), targets[rows]) for x in views.values()])
    return [places[n] for n in np.unique(np.argsort(-scores, axis=1)[:, :SHORTLIST])]


def best_column(dataset: Dataset, views: list[str], train: Rows, test: Rows) -> BestColumn | None:
    """A small decision tree on one column of the `views`, chosen and fitted on `train`."""
    from sklearn.tree import DecisionTreeClassifier

    targets, best, found = dataset.targets(dataset.classes), -1.0, None
    rows = np.random.default_rng(0).permutation(train)[:MAX_TREE_ROWS]
    for place in _shortlist(dataset, views, rows, targets):
        cells = cells_at(dataset, place)
        if cells.dtype == object:
            values, leaves = value_codes(cells), cells.nunique() + 1
        else:  # from a training value, so that float32 keeps the differences
            values, leaves = (cells - cells.iloc[rows].median()).to_numpy().clip(-1e30, 1e30), 2
        leaves = max(leaves, 2 * len(dataset.classes))
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=3, random_state=0)
        tree.fit(values[rows, None], targets[rows])
        # A leaf fits about one sample by chance, which would favour columns of many values.
        score = tree.score(values[rows, None], targets[rows]) - tree.get_n_leaves() / len(rows)
        if score > best:
            best, found = (
                score,
                BestColumn(place.view, place.title, tree.predict(values[test, None])),
            )
    return found
