"""A trained model, ready to predict."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from numpy.typing import NDArray

from viewfuse.data.checking import gaps, usable
from viewfuse.data.conform import conform, from_memory
from viewfuse.data.dataset import Dataset, Request
from viewfuse.data.sources import read
from viewfuse.errors import InputError, some
from viewfuse.progress import Progress
from viewfuse.storage import digest
from viewfuse.training.feed import Feed
from viewfuse.training.inference import Answers, infer
from viewfuse.training.metrics import score
from viewfuse.training.model import Model
from viewfuse.training.runtime import Runtime
from viewfuse.views.features import Features


@dataclass
class Run:
    """A trained classifier.

    Its methods take a path, in any form that `viewfuse train` reads; a dict from view names to
    arrays, data frames, sparse matrices or lists of paths; a list of those in the views' order;
    or one of them alone. A missing view is `None`, a row of NaN, or `None` in a list of paths.
    """

    model: Model
    runtime: Runtime
    facts: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    precision: str | None = None

    @property
    def classes(self) -> NDArray[Any]:
        """The labels in the order of `predict_proba`'s columns, as integers if all of them are."""
        names = self.model.classes
        whole = all(
            n.removeprefix("-").isdecimal() and len(n) < 19 and str(int(n)) == n for n in names
        )
        return np.array(names, dtype=np.int64 if whole else object)

    @property
    def views(self) -> list[str]:
        return [view.name for view in self.model.views]

    @property
    def widths(self) -> list[int]:
        """How many columns each table view has, before any text is encoded."""
        return [
            len(v.columns or range(v.width)) for v in self.model.views if isinstance(v, Features)
        ]

    def predict(self, data: Any) -> NDArray[Any]:
        """Each sample's label."""
        return self.classes[self.answers(data).logits.argmax(1).numpy()]

    def predict_proba(self, data: Any) -> NDArray[Any]:
        """(samples, classes) calibrated probabilities."""
        return self.answers(data).logits.softmax(1).numpy()

    def transform(self, data: Any) -> NDArray[Any]:
        """(samples, width) fused features, for retrieval or plots."""
        return self.answers(data).features.numpy()

    def contributions(self, data: Any) -> NDArray[Any]:
        """(samples, views) shares of the support for each answer."""
        return self.answers(data, explain=True).shares.numpy()

    def inputs(self, data: Any) -> dict[str, NDArray[Any]]:
        """The arrays that the exported ONNX file takes, by input name."""
        dataset = self.read(data)
        feeds, rows = self.feeds(dataset, self.runtime.at("float32")), np.arange(len(dataset))
        return {feed.view.input_name: feed.load(rows).numpy() for feed in feeds}

    def evaluate(self, data: Any, progress: Progress | None = None) -> dict[str, Any]:
        """Figures for the data's test split, or for all of it if it has none."""
        dataset, progress = self.read(data), progress or Progress()
        if dataset.labels is None or not (dataset.labels != "").any():
            raise InputError(f"{dataset.source}: has no labels to evaluate against; use predict")
        rows = dataset.test_rows if len(dataset.test_rows) else np.arange(len(dataset))
        rows, classes = rows[dataset.labels[rows] != ""], self.model.classes
        if not len(rows):
            raise InputError(f"{dataset.source}: its test split has no labels; use predict")
        runtime = self.runtime_for(len(rows), progress)
        logits = infer(
            self.model, self.feeds(dataset, runtime), rows, runtime, progress=progress
        ).logits
        figures = score(logits, torch.from_numpy(dataset.targets(classes)[rows]), classes)
        trained_on = self.facts.get("request", {}).get("data", {})
        if not len(dataset.test_rows) and digest(dataset.labels.tolist()) == trained_on.get(
            "labels"
        ):
            figures["warning"] = "This looks like the training data; metrics.json has fair figures."
            progress.say(figures["warning"])
        if unknown := sorted(set(dataset.labels[rows]) - set(classes)):
            progress.say(
                f"The model does not know {some(unknown)}; those samples count as mistakes."
            )
        return figures | {"unknown_classes": unknown}

    def answers(self, data: Any, explain: bool = False) -> Answers:
        dataset = self.read(data)
        rows, runtime = np.arange(len(dataset)), self.runtime_for(len(dataset), Progress())
        return infer(self.model, self.feeds(dataset, runtime), rows, runtime, explain=explain)

    def runtime_for(self, samples: int, progress: Progress) -> Runtime:
        runtime = self.model.runtime_for(samples, self.runtime, self.precision)
        if runtime.bfloat16 and not self.precision:
            progress.say("Using bfloat16 for speed; --precision float32 is exact.")
        return runtime

    def feeds(self, dataset: Dataset, runtime: Runtime) -> list[Feed]:
        feeds = []
        for view, reader in zip(self.model.views, self.model.readers, strict=True):
            column = dataset.views[view.name]
            feed = Feed(view, reader, view.open(column, 0), self.runtime.device, column.in_files)  # type: ignore[arg-type]
            feeds.append(feed.in_bfloat16() if runtime.bfloat16 else feed)
        return feeds

    def read(
        self, data: Any, settings: Mapping[str, Any] | None = None, progress: Progress | None = None
    ) -> Dataset:
        """`data` as the model's views. `settings` may change how files are read."""
        if isinstance(data, Dataset):
            return data
        views, config, progress = self.model.views, self.model.config, progress or Progress()
        widths = {view.name: view.width for view in views if isinstance(view, Features)}
        known = {"kinds": {v.name: v.kind for v in views}, "label": self.facts.get("label_source")}
        options = config.data.model_copy(update=known | {"skip_unreadable": False})
        if not isinstance(data, str | os.PathLike):
            return conform(from_memory(self._by_name(data), Request(options, False, widths)), views)
        config = config.model_copy(update={"data": options}).updated(settings or {})
        dataset = conform(read(Path(data), Request(config.data, False, widths)), views)
        if config.data.skip_unreadable:
            dataset = usable(dataset, config, progress)
        for note in (*dataset.notes, *gaps(replace(dataset, labels=None))):
            progress.say(note)
        return dataset

    def _by_name(self, data: Any) -> Mapping[str, Any]:
        views = self.model.views
        if isinstance(data, Mapping):
            if unknown := [name for name in data if str(name) not in self.views]:
                raise InputError(
                    f"the model has no view {unknown[0]}; it has {some(self.views, 12)}"
                )
            return data
        if isinstance(data, pd.DataFrame):
            return {views[0].name: data}
        listed = isinstance(data, Sequence) and len(data) == len(views)
        if len(views) == 1:
            first = data[0] if listed else None
            whole = sp.issparse(first) or getattr(first, "ndim", 0) == views[0].example().ndim
            return {views[0].name: first if whole else data}
        if not listed:
            raise InputError(
                f"give a dict or a list with the {len(views)} views {some(self.views, 12)}"
            )
        return dict(zip(self.views, data, strict=True))
