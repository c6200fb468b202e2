"""The scikit-learn face of the default model."""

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

from viewfuse.config import Config
from viewfuse.data.conform import from_memory
from viewfuse.data.dataset import Request, texts
from viewfuse.data.splits import make_split
from viewfuse.errors import InputError
from viewfuse.training.bench import Bench
from viewfuse.training.choosing import choose_plan
from viewfuse.training.folder import facts_of, require_unused, save
from viewfuse.training.model import Encoders
from viewfuse.training.run import Run
from viewfuse.training.runtime import Runtime
from viewfuse.training.tuning import learn


def _is_view(item: Any) -> bool:
    """Whether an entry of a list is a whole view, rather than one sample's row."""
    if isinstance(item, list | tuple):
        return any(
            isinstance(cell, list | tuple | np.ndarray | str | os.PathLike) for cell in item[:50]
        )
    return item is None or getattr(item, "ndim", 0) >= 2


class MultiViewClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """What `viewfuse train` builds, as a scikit-learn estimator.

    `X` is a list or dict of views, each an array, a data frame, a sparse matrix or a list of
    paths. It may also be one matrix, whose consecutive blocks of columns have the widths in
    `views`. A missing view is `None` or a row of NaN.

    `corrreg` and `minmax` are strengths; with neither given, validation rows choose them.
    `budget` is in minutes. `settings` holds anything else that a TOML file can, and `encoders`
    maps view names to your own modules.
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
        settings: Mapping[str, Any] | None = None,
        encoders: Encoders | None = None,
        device: str | None = None,
    ) -> None:
        self.random_state, self.views = random_state, views
        self.corrreg, self.minmax, self.width, self.dropout = corrreg, minmax, width, dropout
        self.epochs, self.budget, self.settings = epochs, budget, settings
        self.encoders, self.device = encoders, device

    def _config(self) -> Config:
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
        config = Config().updated({"data.test_share": 0}).updated(self.settings or {})
        return config.updated({key: value for key, value in given.items() if value is not None})

    def _by_view(self, X: Any, fitting: bool = False) -> Any:
        if isinstance(X, Mapping) and not sp.issparse(X):
            return X
        if isinstance(X, list | tuple) and X and all(map(_is_view, X)):
            return {f"view{place + 1}": view for place, view in enumerate(X)} if fitting else X
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=fitting, skip_check_array=True)
        else:
            options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            X = validate_data(self, X, reset=fitting, **options)
        widths = self.views or ([X.shape[1]] if fitting else self.run_.widths)
        if sum(widths) != X.shape[1] or min(widths) < 1:
            raise InputError(f"views {tuple(widths)} do not add up to X's {X.shape[1]} columns")
        columns, edges = getattr(X, "iloc", X), np.cumsum([0, *widths])
        blocks = [columns[:, start:stop] for start, stop in pairwise(edges)]
        return self._by_view(blocks, fitting)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Samples that share one of the `groups` stay on one side of the validation split."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        began, config = time.monotonic(), self._config()
        dataset = from_memory(self._by_view(X, fitting=True), Request(config.data))
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        groups = None if groups is None else texts(groups)
        dataset = replace(dataset, labels=texts(codes), groups=groups)
        split = make_split(dataset, config.data, config.seed)
        bench = Bench(dataset, split.known, Runtime.on(self.device), encoders=self.encoders or {})
        learned = learn(bench, choose_plan(bench, config, split, began), split)
        learned.model.classes = list(texts(self.classes_))
        if bench.runtime.device.type == "cpu" and not learned.model.config.model.backbones:
            learned.model.double()  # scikit-learn expects a row's result not to depend on its batch
        metrics = {"test": None, "tuning": learned.trials, "curves": learned.curves}
        self.run_ = Run(learned.model, bench.runtime, facts_of(bench), metrics)
        return self

    def _fitted(self) -> Run:
        check_is_fitted(self)
        return self.run_

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Calibrated probabilities, in the order of `classes_`."""
        return self._fitted().answers(self._by_view(X)).logits.double().softmax(1).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def transform(self, X: Any) -> NDArray[Any]:
        """The fused features."""
        return self._fitted().transform(self._by_view(X))

    def contributions(self, X: Any) -> NDArray[Any]:
        """(samples, views) shares of the support for each answer."""
        return self._fitted().contributions(self._by_view(X))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        width = self._fitted().model.config.model.width
        return np.array([f"fused{place}" for place in range(width)], dtype=object)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a run, for `viewfuse.load`, `predict` and `export`."""
        require_unused(Path(folder))
        save(replace(self._fitted(), model=copy.deepcopy(self.run_.model).float()), Path(folder))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
