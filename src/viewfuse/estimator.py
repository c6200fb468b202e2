"""The default model as a scikit-learn estimator."""

import copy
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from viewfuse.data import make_split, texts
from viewfuse.errors import InputError
from viewfuse.learners import Budget, Encoders, FitContext, Stage
from viewfuse.loading import ReadRequest, from_memory, in_order_of
from viewfuse.progress import Progress
from viewfuse.runs import Run, require_unused, save
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings
from viewfuse.workflows.fit import fit, make_plan, make_run
from viewfuse.workflows.prepare import prepare


def _is_view(item: Any) -> bool:
    """Whether an entry of a list is a whole view, rather than one sample's row."""
    if isinstance(item, list | tuple):
        sample_types = (list, tuple, np.ndarray, str, os.PathLike)
        return any(isinstance(cell, sample_types) for cell in item[:50])
    return item is None or getattr(item, "ndim", 0) >= 2


class MultiViewClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """The model that `viewfuse train` builds, as a scikit-learn estimator.

    `X` is a list or dict of views, each an array, a data frame, a sparse matrix or a list of
    paths. It may also be one matrix; see `views`. A missing view is None or a row of NaN.

    Parameters
    ----------
    random_state : int or RandomState, optional
        Decides the validation split and the training.
    views : sequence of int, optional
        Where `X` is one matrix, the widths of its consecutive blocks of columns.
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
    >>> classifier = vf.MultiViewClassifier(0, views=(2, 2), epochs=20).fit(X, y)
    >>> classifier.score(X, y) > 0.9
    True
    >>> classifier.predict([None, X[:2, 2:]])  # the first view is missing
    array([0, 0])
    """

    def __init__(
        self,
        random_state: int | np.random.RandomState | None = None,
        *,
        views: Sequence[int] | None = None,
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
        self.random_state, self.views = random_state, views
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
        }
        settings = Settings().updated({"data.test_share": 0}).updated(self.settings or {})
        return settings.updated({key: value for key, value in given.items() if value is not None})

    def _by_view(self, X: Any, fitting: bool = False) -> Any:
        if isinstance(X, Mapping) and not sp.issparse(X):
            return X
        if isinstance(X, list | tuple) and X and all(map(_is_view, X)):
            return {f"view{index + 1}": view for index, view in enumerate(X)} if fitting else X
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=fitting, skip_check_array=True)
        else:
            options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            X = validate_data(self, X, reset=fitting, **options)
        widths = self.views or ([X.shape[1]] if fitting else self.view_widths_)
        if sum(widths) != X.shape[1] or min(widths) < 1:
            raise InputError(f"views {tuple(widths)} do not add up to X's {X.shape[1]} columns")
        columns, edges = getattr(X, "iloc", X), np.cumsum([0, *widths])
        return self._by_view([columns[:, start:stop] for start, stop in pairwise(edges)], fitting)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on the views `X` and the labels `y`, and return the estimator.

        Samples that share one of the `groups` stay on one side of the validation split.
        """
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        budget, settings = Budget(time.monotonic()), self._all_settings()
        views = self._by_view(X, fitting=True)
        loaded = from_memory(views, ReadRequest(settings.data))
        y, groups = (in_order_of(loaded.ids, values) for values in (y, groups))
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.view_widths_ = [np.shape(x)[-1] for x in views.values() if hasattr(x, "shape")]
        groups = loaded.groups if groups is None else texts(groups)
        loaded = replace(loaded, labels=texts(codes), groups=groups)
        dataset, schema = prepare(loaded, settings.updated({"data.exact_labels": True}), Progress())
        schema = schema.model_copy(
            update={"inputs": [str(n) for n in views if views[n] is not None]}
        )
        split, runtime = make_split(dataset, settings.data, settings.seed), Runtime.on(self.device)
        context = FitContext(dataset, split.development, runtime, encoders=self.encoders or {})
        fitted = fit(context, make_plan(context, settings, split, budget), split, Stage())
        fitted.classifier.classes = list(texts(self.classes_))
        if runtime.on_cpu and not any(view.encoder_passes for view in fitted.classifier.views):
            # scikit-learn requires a row's result to be the same to 1e-7 in any batch, and
            # float32 matrix products round differently for each batch size.
            fitted.classifier.double()
        self.run_ = make_run(context, fitted, schema)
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
