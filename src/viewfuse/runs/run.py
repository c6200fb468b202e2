"""A trained model, ready to predict."""

import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewfuse.data import Dataset, Rows, Schema, group_codes, positive_class, spelled_as
from viewfuse.errors import InputError, format_list, warn
from viewfuse.evaluation import score
from viewfuse.inference import Classifier, Predictions, contributions, map_samples, predict
from viewfuse.learners import Learner
from viewfuse.ownership import HELD_OUT_PREDICTIONS, IMPORTANCE
from viewfuse.progress import Progress
from viewfuse.report.text import read_written_table
from viewfuse.runs.limits import Limits
from viewfuse.runs.neighbours import nearest_neighbours
from viewfuse.runs.new_data import read_new_data
from viewfuse.runs.overlap import Fingerprints, count_trained_on
from viewfuse.runs.predictions import Wanted, prediction_tables
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides

TEXT_COLUMNS = "id", "truth", "predicted", "group", "view", "feature", "direction"


@dataclass(repr=False)
class Run:
    """A trained classifier. `train` and `load` return one.

    Each method's `data` is a path, in any form that `train` reads; a dict from view names to
    arrays, data frames, sparse matrices or lists of paths; a list of those in the views' order;
    or one of them alone. A missing view is None, a row of NaN, or None in a list of paths.

    Attributes
    ----------
    classes : ndarray
        The labels, in the order of `predict_proba`'s columns. They are integers if all can be.
    views : list of str
        The views' names.
    metrics : dict
        What `metrics.json` holds.
    held_out : DataFrame or None
        What `predictions.csv` holds, indexed by id.
    importance : DataFrame or None
        What `importance.csv` holds.
    positive : str or None
        Of two classes, the one that sensitivity counts.
    schema : Schema
        How the training data was read, which is how new data will be.
    record : dict
        The settings that it was trained with. Prediction does not use them.

    Examples
    --------
    >>> import viewfuse as vf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> views = {"sepal": X[:, :2], "petal": X[:, 2:]}
    >>> run = vf.MultiViewClassifier(0).fit(views, y).run_
    >>> run.predict({"petal": X[[0, -50], 2:]})  # the other view is missing
    array([0, 2])
    >>> run.predict_proba(views).shape, run.contributions(views).shape
    ((150, 3), (150, 2))
    """

    classifier: Classifier
    learner: Learner
    schema: Schema
    runtime: Runtime
    user_encoders: list[str]
    record: dict[str, Any]
    metrics: dict[str, Any] = field(default_factory=dict)
    trained_on: Fingerprints | None = None
    limits: Limits | None = None
    positive: str | None = None
    tables: dict[str, pd.DataFrame | Path] = field(default_factory=dict)
    """By their files' names. A loaded run reads them only when asked."""

    def __repr__(self) -> str:
        return f"Run({len(self.classes)} classes; views {format_list(self.views, 12)})"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no tensor on a device, so that it opens on any machine."""
        on_cpu = self.classifier if self.runtime.on_cpu else copy.deepcopy(self.classifier).cpu()
        return vars(self) | {"classifier": on_cpu, "runtime": self.runtime.on_cpu}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, runtime=Runtime.on("cpu" if state["runtime"] else None))
        self.classifier.to(self.runtime.device)

    @property
    def classes(self) -> NDArray[Any]:
        names = self.classifier.classes
        digits = [name.removeprefix("-") for name in names]
        fit_int64 = all(text.isdecimal() and len(text) < 19 for text in digits)
        are_integers = fit_int64 and all(str(int(name)) == name for name in names)
        return np.array(names, dtype=np.int64 if are_integers else object)

    @property
    def views(self) -> list[str]:
        return [view.name for view in self.classifier.views]

    @property
    def positive_number(self) -> int | None:
        """A run of an earlier release saved no choice, so there the names alone decide."""
        return positive_class(self.classifier.classes, [0, 0], self.positive)

    def table(self, name: str) -> pd.DataFrame | None:
        table = self.tables.get(name)
        return read_written_table(table, TEXT_COLUMNS) if isinstance(table, Path) else table

    @property
    def held_out(self) -> pd.DataFrame | None:
        table = self.table(HELD_OUT_PREDICTIONS)
        if table is None or "truth" not in table:  # the file may since be a prediction's
            return None
        return table.astype(dict.fromkeys(["truth", "predicted"], self.classes.dtype))

    @property
    def importance(self) -> pd.DataFrame | None:
        table = self.table(IMPORTANCE)
        return table if table is not None and "importance" in table else None

    def predict(self, data: Any) -> NDArray[Any]:
        """Each sample's label, as an array of shape (samples,). See `Run` for `data`."""
        return self.classes[self.predictions(data).logits.argmax(1).numpy()]

    def predict_proba(self, data: Any) -> NDArray[Any]:
        """Calibrated probabilities, of shape (samples, classes). See `Run` for `data`."""
        return self.predictions(data).logits.softmax(1).numpy()

    def predict_frame(
        self,
        data: Any,
        *,
        coverage: float | None = None,
        sensitivity: float | None = None,
        specificity: float | None = None,
        contributions: bool = False,
    ) -> pd.DataFrame:
        """The table that `viewfuse predict --probabilities` writes, indexed by the samples' ids.

        An id is a value of the id column or a data frame's index, a file's path, or else a row's
        number from 0.

        Parameters
        ----------
        data
            See `Run`.
        coverage : float, optional
            Add `label_set`, a tuple of labels that has the true one at least this often.
        sensitivity, specificity : float, optional
            With two classes, choose `label` by the threshold that gives this rate.
        contributions : bool, default False
            Add each view's share in each prediction.

        Returns
        -------
        DataFrame
            With `label`, `confidence`, `p_` and each class, `unfamiliar` and `unfamiliar_in`.

        Examples
        --------
        >>> import viewfuse as vf
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> run = vf.MultiViewClassifier(0).fit({"flower": X}, y).run_
        >>> table = run.predict_frame({"flower": X[:2] * [[1], [10]]}, coverage=0.9)
        >>> table["label_set"].iloc[0], list(table["unfamiliar"])
        ((0,), [False, True])
        """
        wanted = Wanted(True, contributions, coverage, sensitivity, specificity)
        return pd.concat(prediction_tables(self, self.read(data), wanted, Progress()))

    def embed(self, data: Any, progress: Progress | None = None) -> pd.DataFrame:
        """The fused features as a data frame, indexed by id. See `Run` for `data`."""
        dataset = self.read(data)
        features = self.predictions(dataset, progress).features.numpy()
        return pd.DataFrame(features, pd.Index(dataset.names, name="id")).add_prefix("fused")

    def neighbours(self, data: Any, count: int = 5, among: Any = None) -> pd.DataFrame:
        """Each sample's `count` nearest neighbours in the fused features, indexed by id.

        The columns are `neighbour_1` and `distance_1`, its id and cosine distance, and so on. They
        are found `among` other data, or else among the other samples. See `Run` for both.
        """
        pool = None if among is None else self.embed(among)
        return nearest_neighbours(self.embed(data), count, pool)

    def transform(self, data: Any) -> NDArray[Any]:
        """The fused features, of shape (samples, width). See `Run` for `data`."""
        return self.predictions(data).features.numpy()

    def contributions(self, data: Any) -> NDArray[Any]:
        """Each view's share in each prediction, of shape (samples, views). See `Run` for `data`.

        It is how far the predicted class's log-odds fall without the view, scaled to sum to 1.
        """
        model, dataset = self.classifier, self.read(data)

        def shares(_: Rows, features: list[Tensor]) -> list[Tensor]:
            return [contributions(model, features, model.classify(features).logits)]

        loaders, rows = model.loaders(dataset), np.arange(len(dataset))
        return map_samples(shares, model, loaders, rows, self.runtime)[0].numpy()

    def inputs(self, data: Any) -> dict[str, NDArray[Any]]:
        """The arrays that the exported ONNX file takes, by input name. See `Run` for `data`."""
        dataset = self.read(data)
        loaders, rows = self.classifier.loaders(dataset), np.arange(len(dataset))
        return {loader.view.input_name: loader.load(rows).numpy() for loader in loaders}

    def evaluate(self, data: Any, progress: Progress | None = None) -> dict[str, Any]:
        """The metrics that `viewfuse evaluate --json` prints, such as "accuracy".

        `data` is a path to labelled samples. If it has a test split, only that is measured.
        """
        dataset, classes = self.read(data), self.classifier.classes
        if dataset.labels is None or not (dataset.labels != "").any():
            raise InputError(f"{dataset.source}: has no labels to evaluate against; use predict")
        if not self.schema.settings.exact_labels:
            dataset = replace(dataset, labels=spelled_as(dataset.labels, classes))
        assert dataset.labels is not None
        rows = dataset.test_rows if len(dataset.test_rows) else np.arange(len(dataset))
        if not len(rows := rows[dataset.labels[rows] != ""]):
            raise InputError(f"{dataset.source}: its test split has no labels; use predict")
        loaders, runtime = self.classifier.loaders(dataset), self.runtime
        logits = predict(self.classifier, loaders, rows, runtime, progress=progress).logits
        targets, groups = torch.from_numpy(dataset.targets(classes)), group_codes(dataset)
        metrics = score(logits, targets[rows], classes, groups[rows], self.positive_number)
        known = self.trained_on
        if known is not None and (count := count_trained_on(known, loaders, rows)):
            metrics["trained_on"] = count
            metrics["warning"] = (
                f"{count} of these {len(rows)} samples were trained on, which flatters the "
                "accuracy. The run's metrics.json has a fair test."
            )
            warn(metrics["warning"])
        if unknown := sorted(set(dataset.labels[rows]) - set(classes)):
            warn(f"The model does not know {format_list(unknown)}; they count as mistakes.")
        return metrics | {"unknown_classes": unknown}

    def predictions(self, data: Any, progress: Progress | None = None) -> Predictions:
        dataset = self.read(data)
        loaders, rows = self.classifier.loaders(dataset), np.arange(len(dataset))
        return predict(self.classifier, loaders, rows, self.runtime, progress=progress)

    def read(
        self, data: Any, overrides: Overrides | None = None, progress: Progress | None = None
    ) -> Dataset:
        """`data` as the model's views. `overrides` may change how files are read."""
        if isinstance(data, Dataset):
            return data
        return read_new_data(data, self.classifier.views, self.schema, overrides, progress)
