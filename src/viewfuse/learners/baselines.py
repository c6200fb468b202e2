"""Untuned scikit-learn models on all views side by side, to measure the others against.

They live only in memory, so a run cannot hold one.
"""

import warnings
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from viewfuse.data import Rows, Split, subsample
from viewfuse.learners.base import Fitted, Learner, Stage
from viewfuse.learners.context import FitContext
from viewfuse.models.network import Output
from viewfuse.models.stack.embedding import FeatureHashing
from viewfuse.models.stack.panel import as_vectors
from viewfuse.settings import Settings
from viewfuse.views import View, ViewLoader, in_chunks

MAX_WIDTH, MAX_CELLS, MIN_ROWS = 16_384, 50_000_000, 500
SPARSE_SHARE = 0.1
TEXT_LENGTH = 2.0  # of a row of TF-IDF weights; at their own scale these models overfit
TINY = 1e-6  # the probability of a class that a model rules out


class _Head(nn.Module):
    """Standardising inflates a rare category or word, which these models then overfit. So a column
    of two values becomes 0 or 1, and text has the length that scikit-learn gives it.
    """

    def __init__(self, model: Any, views: list[View], widths: list[int], classes: int) -> None:
        super().__init__()
        self.model, self.class_count = model, classes
        self.hashing = FeatureHashing(sum(widths), MAX_WIDTH)
        gains = [
            torch.full((width,), TEXT_LENGTH / width**0.5 if view.keeps_distances else 1.0)
            for view, width in zip(views, widths, strict=True)
        ]
        self.gain, self.offset = torch.cat(gains), torch.zeros(sum(widths))

    def fit(self, values: Tensor, labels: Any) -> None:
        from sklearn.dummy import DummyClassifier
        from sklearn.exceptions import ConvergenceWarning

        low, high = values.aminmax(dim=0)
        is_binary = ((values == low) | (values == high) | (values == 0)).all(0) & (low < 0)
        self.offset = low * is_binary
        self.gain = torch.where(is_binary, 1 / (high - low).clamp_min(2), self.gain)
        if len(set(labels)) == 1:  # as in a fold that holds out all of the other class
            self.model = DummyClassifier()
        columns = self._columns(values)
        is_linear = hasattr(self.model, "sparsify")
        if is_linear and np.count_nonzero(columns) < SPARSE_SHARE * columns.size:
            columns = sp.csr_array(columns)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model.fit(columns, labels)

    def _columns(self, values: Tensor) -> Any:
        return self.hashing.cpu()((values - self.offset).mul_(self.gain)).numpy()

    def forward(self, views: list[Tensor]) -> Output:
        columns = self._columns(_side_by_side(views))
        logits = np.full((len(columns), self.class_count), np.log(TINY), np.float32)
        if hasattr(self.model, "predict_proba"):
            logits[:, self.model.classes_] = np.log(self.model.predict_proba(columns).clip(TINY))
        else:
            logits[np.arange(len(columns)), self.model.predict(columns)] = 0
        scores = torch.from_numpy(logits).to(views[0].device)
        return Output(scores, scores)


def _side_by_side(views: list[Tensor]) -> Tensor:
    return torch.cat([as_vectors(x).flatten(1) for x in views], 1).float().cpu()


class Baseline(Learner):
    max_rows: ClassVar[int] = 100_000

    @classmethod
    def model(cls, seed: int) -> Any:
        raise NotImplementedError

    @classmethod
    def fit(cls, context: FitContext, plan: Settings, split: Split, stage: Stage) -> Fitted:
        loaders = context.loaders(plan, split.development)
        return cls.fit_on(context, plan, loaders, split.development)

    @classmethod
    @torch.no_grad()
    def fit_on(
        cls, context: FitContext, plan: Settings, loaders: list[ViewLoader], rows: Rows
    ) -> Fitted:
        blanks = [loader.view.blank_features(loader.preprocessor) for loader in loaders]
        views, widths = [x.view for x in loaders], [_side_by_side([x]).shape[1] for x in blanks]
        with context.runtime.seeded(plan.seed, "hashing"):
            head = _Head(cls.model(plan.seed), views, widths, len(context.dataset.classes))
        limit = min(cls.max_rows, max(MAX_CELLS // sum(widths), MIN_ROWS))
        rows = subsample(context.dataset, rows, limit, plan.seed)
        chunks = (
            _side_by_side([loader.features(loader.load(chunk)) for loader in loaders])
            for chunk in in_chunks(rows, views, large=False)
        )
        head.fit(torch.cat(list(chunks)), context.targets[rows].numpy())
        classifier = context.classifier(loaders, head)
        return Fitted(cls(), classifier, loaders, rows, plan)


class Majority(Baseline):
    name: ClassVar[str] = "commonest class"

    @classmethod
    def model(cls, seed: int) -> Any:
        from sklearn.dummy import DummyClassifier

        return DummyClassifier()


class Logistic(Baseline):
    name: ClassVar[str] = "logistic regression"

    @classmethod
    def model(cls, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(max_iter=200)


class Svm(Baseline):
    name: ClassVar[str] = "SVM"
    max_rows: ClassVar[int] = 10_000  # its time grows with the square of the rows

    @classmethod
    def model(cls, seed: int) -> Any:
        from sklearn.metrics.pairwise import rbf_kernel
        from sklearn.svm import SVC

        return SVC(C=10, kernel=rbf_kernel)  # the usual kernel, but as one matrix product


class Forest(Baseline):
    name: ClassVar[str] = "random forest"
    max_rows: ClassVar[int] = 50_000

    @classmethod
    def model(cls, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(random_state=seed, n_jobs=torch.get_num_threads())


BASELINES: dict[str, type[Learner]] = {x.name: x for x in (Majority, Logistic, Svm, Forest)}
