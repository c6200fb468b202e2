"""Several views as one object that scikit-learn can cut into folds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from viewfuse.errors import InputError, format_list


class Views:
    """Views of the same samples, in the same order, that are indexed together by sample.

    scikit-learn's `cross_val_score`, `GridSearchCV` and `train_test_split` take a plain list of
    views for a list of samples. Give them this instead.

    Parameters
    ----------
    views : mapping or sequence
        Arrays, data frames, sparse matrices or lists of paths. Those in a sequence are named
        view1, view2 and so on. A missing view is None.

    Attributes
    ----------
    by_name : dict
    shape : tuple of int
        The numbers of samples and of views.

    Examples
    --------
    >>> import viewfuse as vf
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> X, y = load_iris(return_X_y=True)
    >>> views = vf.Views({"sepal": X[:, :2], "petal": X[:, 2:]})
    >>> views[:10]
    Views(10 samples; sepal, petal)
    >>> bool(cross_val_score(vf.MultiViewClassifier(0), views, y).mean() > 0.9)
    True
    """

    def __init__(self, views: Mapping[str, Any] | Sequence[Any]) -> None:
        if not isinstance(views, Mapping):
            views = {f"view{number}": view for number, view in enumerate(views, 1)}
        self.by_name = {n: sp.csr_array(x) if sp.issparse(x) else x for n, x in views.items()}
        given = {name: x for name, x in self.by_name.items() if x is not None}
        lengths = {name: x.shape[0] if sp.issparse(x) else len(x) for name, x in given.items()}
        if len(set(lengths.values())) != 1:
            listed = format_list([f"{name} has {count}" for name, count in lengths.items()], 12)
            raise InputError(f"give views with one row per sample each ({listed or 'none given'})")
        indexes = [x.index for x in given.values() if hasattr(x, "iloc")]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise InputError(
                "the data frames have different indexes, so a fold would not hold the same samples "
                "in each; put them in one order first, with reindex"
            )
        self.shape = max(lengths.values()), len(views)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Views({len(self):,} samples; {', '.join(map(str, self.by_name))})"

    def __getitem__(self, index: Any) -> Views:
        rows = np.atleast_1d(np.arange(len(self))[index])

        def part(view: Any) -> Any:
            if isinstance(view, list | tuple):
                return [view[row] for row in rows]
            return None if view is None else getattr(view, "iloc", view)[rows]

        return Views({name: part(view) for name, view in self.by_name.items()})
