"""The default model as a scikit-learn estimator."""

import copy
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from viewfuse.data import make_split, texts
from viewfuse.data.column_views import REST
from viewfuse.errors import InputError, format_list, warn
from viewfuse.learners import Budget, Encoders, FitContext, Stage
from viewfuse.loading import ReadRequest, Views, from_memory, in_order_of
from viewfuse.progress import Progress
from viewfuse.runs import Run, require_unused, save
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings
from viewfuse.workflows.fit import fit, make_plan, make_run
from viewfuse.workflows.prepare import prepare


def _is_column(values: Any) -> bool:
    """Whether it is a sequence of texts, paths or dates."""
    is_flat = isinstance(values, list | tuple) or getattr(values, "ndim", 0) == 1
    cells = list(values[:50]) if is_flat and not sp.issparse(values) else []
    has_numbers = any(isinstance(cell, int | float) and cell == cell for cell in cells)
    return not has_numbers and any(
        isinstance(x, str | os.PathLike | date | np.datetime64) for x in cells
    )


def _is_view(item: Any) -> bool:
    """Whether an entry of a list is a whole view, rather than one sample's row."""
    if isinstance(item, list | tuple):
        sample_types = (list, tuple, np.ndarray, str, os.PathLike, date)
        return any(isinstance(cell, sample_types) for cell in item[:50])
    return item is None or getattr(item, "ndim", 0) >= 2 or _is_column(item)


def _lists_samples(X: Any, y: Any) -> bool:
    """Whether it has an array for each sample, such as a series, rather than for each view."""
    if not isinstance(X, list) or not all(isinstance(item, np.ndarray) for item in X):
        return False
    are_rows = len({item.shape for item in X}) == 1 and X[0].ndim == 1
    return (len(X),) == np.shape(y)[:1] and not are_rows and any(len(x) != len(X) for x in X)


class MultiViewClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """The model that `viewfuse train` builds, as a scikit-learn estimator.

    `X` is a list, dict or `Views` of views, each an array, a data frame, a sparse matrix or a list
    of paths. It may also be one matrix or data frame; see `views`. A missing view is None or a row
    of NaN.

    The learner is a stack of experts. Giving any of `corrreg`, `minmax`, `width`, `dropout`,
    `epochs` or `encoders` asks for the fusion network instead.

    Parameters
    ----------
    random_state : int or RandomState, optional
        Decides the held-out rows and the training.
    views : sequence of int, or mapping of str to list of str, optional
        Where `X` is one table: the widths of its consecutive blocks of columns, or each view's
        column names, which may hold wildcards. Any columns left over are one more view, "other".
    class_weight : "balanced" or mapping of label to float, optional
        How much each class counts. Probabilities then follow the weighted prevalence.
    corrreg, minmax : float, optional
        The regularizers' strengths. With neither given, validation rows choose them.
    width : int, default 256
        Of the hidden layers, and so of the fused features.
    dropout : float, default 0.3
    epochs : int, optional
        By default, many for small data and few for large.
    budget : float, optional
        Minutes in which to finish.
    settings : mapping, optional
        Any other setting of the command line, with nested or dotted keys.
    encoders : mapping of str to torch.nn.Module, optional
        Your own modules by view; see `train`.
    device : str, optional
        Such as "cpu", "cuda:1" or "mps". By default, the fastest.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.
    run_ : Run
        The fitted model.

    Examples
    --------
    >>> import viewfuse as vf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> classifier = vf.MultiViewClassifier(0, views=(2, 2)).fit(X, y)
    >>> classifier.score(X, y) > 0.9
    True
    >>> classifier.predict([None, X[:2, 2:]])  # the first view is missing
    array([0, 0])
    """

    def __init__(
        self,
        random_state: int | np.random.RandomState | None = None,
        *,
        views: Sequence[int] | Mapping[str, Sequence[str]] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        corrreg: float | None = None,
        minmax: float | None = None,
        width: int | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        budget: float | None = None,
        settings: Overrides | None = None,
        encoders: Encoders | None = None,
        device: str | None = None,
    ) -> None:
        self.random_state, self.views, self.class_weight = random_state, views, class_weight
        self.corrreg, self.minmax, self.width, self.dropout = corrreg, minmax, width, dropout
        self.epochs, self.budget, self.settings = epochs, budget, settings
        self.encoders, self.device = encoders, device

    def _all_settings(self) -> Settings:
        seed = self.random_state
        given = {
            "seed": seed if isinstance(seed, int) else check_random_state(seed).randint(2**31),
            "budget": self.budget,
            "regularizers.corrreg.strength": self.corrreg,
            "regularizers.minmax.strength": self.minmax,
            "model.width": self.width,
            "model.dropout": self.dropout,
            "train.epochs": self.epochs,
            "data.views": self._named_columns() or None,
        }
        settings = Settings().updated({"data.test_share": 0}).updated(self.settings or {})
        return settings.updated({key: value for key, value in given.items() if value is not None})

    def _named_columns(self) -> dict[str, list[str]]:
        """Empty unless `views` names columns."""
        views: Any = self.views if isinstance(self.views, Mapping) else {}
        if self.views is not None and not views and not all(map(np.isscalar, self.views)):
            views = {f"view{number}": names for number, names in enumerate(self.views, 1)}
        return {str(view): list(map(str, np.ravel(names))) for view, names in views.items()}

    def _named(self, views: Sequence[Any]) -> Any:
        names = self.run_.schema.inputs
        return dict(zip(names, views, strict=True)) if len(names) == len(views) else views

    def _by_view(self, X: Any, fitting: bool = False) -> Any:
        X = X.by_name if isinstance(X, Views) else X
        if isinstance(X, Mapping) and not sp.issparse(X):
            return X
        views = [] if fitting else self.run_.classifier.views
        is_items = len(views) == 1 and views[0].takes_items and isinstance(X, list) and len(X) > 1
        if is_items or _is_column(X) or getattr(X, "ndim", 0) > 2:
            X = [X]
        if isinstance(X, list | tuple) and X and all(map(_is_view, X)):
            return (
                {f"view{index + 1}": view for index, view in enumerate(X)}
                if fitting
                else self._named(X)
            )
        if self._named_columns():
            if not isinstance(X, pd.DataFrame):
                raise InputError("views names columns, so X must be a data frame")
            return {REST: X}
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=fitting, skip_check_array=True)
        else:
            options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            X = validate_data(self, X, reset=fitting, **options)
        widths: Any = self.views
        if widths is None:
            widths = [X.shape[1]] if fitting else self.view_widths_
        if sum(widths) != X.shape[1] or min(widths) < 1:
            raise InputError(f"views {tuple(widths)} do not add up to X's {X.shape[1]} columns")
        columns, edges = getattr(X, "iloc", X), np.cumsum([0, *widths])
        return self._by_view([columns[:, start:stop] for start, stop in pairwise(edges)], fitting)

    def _weights(self, y: NDArray[Any], sample_weight: Any) -> NDArray[np.float64]:
        weights = compute_sample_weight(self.class_weight, y)
        if sample_weight is not None:
            given = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if given.shape != y.shape:
                raise InputError(f"sample_weight has the shape {given.shape}, but y has {y.shape}")
            weights = weights * given
        if (weights < 0).any() or not weights.any():
            raise InputError("weights must not be negative, nor all zero")
        return weights

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train on the views `X` and the labels `y`, and return the estimator.

        Samples that share one of the `groups` are held out together. `sample_weight` says how much
        each sample counts against the others; one of weight 0 is left out.
        """
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        budget, settings = Budget(time.monotonic()), self._all_settings()
        views = self._by_view([X] if _lists_samples(X, y) else X, fitting=True)
        loaded = from_memory(views, ReadRequest(settings.data))
        y, groups, sample_weight = (in_order_of(loaded.ids, x) for x in (y, groups, sample_weight))
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        weights = self._weights(y, sample_weight)
        self.classes_ = np.unique(y[weights > 0])
        self.view_widths_ = [np.shape(x)[-1] for x in views.values() if hasattr(x, "shape")]
        groups = loaded.groups if groups is None else texts(groups)
        loaded = replace(loaded, labels=texts(np.searchsorted(self.classes_, y)), groups=groups)
        if (weights != 1).any():
            loaded = replace(loaded, weights=weights).take(np.flatnonzero(weights))
        dataset, schema = prepare(loaded, settings.updated({"data.exact_labels": True}), Progress())
        if REST in dataset.views.keys() - self._named_columns().keys() and self._named_columns():
            rest = format_list(dataset.views[REST].titles)
            warn(f"The columns that views does not name are one more view, {REST}: {rest}.")
        inputs = [str(name) for name, view in views.items() if view is not None]
        schema = schema.model_copy(update={"inputs": inputs})
        split, runtime = make_split(dataset, settings.data, settings.seed), Runtime.on(self.device)
        context = FitContext(dataset, split.development, runtime, encoders=self.encoders or {})
        fitted = fit(context, make_plan(context, settings, split, budget), split, Stage())
        fitted.classifier.classes = list(texts(self.classes_))
        if runtime.on_cpu and not any(view.encoder_passes for view in fitted.classifier.views):
            # scikit-learn requires a row's result to be the same to 1e-7 in any batch, and
            # float32 matrix products round differently for each batch size.
            fitted.classifier.double()
        self.run_ = make_run(context, fitted, schema, split.development)
        return self

    def _fitted(self) -> Run:
        check_is_fitted(self)
        return self.run_

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Calibrated probabilities, of shape (samples, classes), in the order of `classes_`."""
        return self._fitted().predictions(self._by_view(X)).logits.double().softmax(1).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        """Each sample's label."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_frame(self, X: Any, **options: Any) -> pd.DataFrame:
        """The predictions with ids and unfamiliar samples marked; see `Run.predict_frame`."""
        return self._fitted().predict_frame(self._by_view(X), **options)

    def transform(self, X: Any) -> NDArray[Any]:
        """The fused features, of shape (samples, width)."""
        return self._fitted().transform(self._by_view(X))

    def contributions(self, X: Any) -> NDArray[Any]:
        """Each view's share in each prediction, of shape (samples, views)."""
        return self._fitted().contributions(self._by_view(X))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Names for the columns of `transform`."""
        model = self._fitted().classifier
        _, features = model(*(view.example().to(model.temperature.device) for view in model.views))
        return np.array([f"fused{index}" for index in range(features.shape[1])], dtype=object)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a run to the new or empty `folder`, for `load` and the commands."""
        require_unused(Path(folder))
        run = self._fitted()
        save(replace(run, classifier=copy.deepcopy(run.classifier).float()), Path(folder))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
