"""Gradient-boosted trees from scikit-learn, for thresholds, interactions and mixed columns."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewfuse.learners.stack.algebra import one_thread
from viewfuse.learners.stack.task import Matrix, Task
from viewfuse.models.stack.experts import TreeExpert

MIN_ROWS_PER_CLASS = 40
MAX_COLUMNS, MAX_CELLS = 256, 30_000_000
MAX_TREES, MAX_ROUNDS, MAX_DEPTH = 800, 400, 8
MIN_COLUMN_LIMIT = 64
MIN_RATE, MAX_RATE, FULL_PATH = 0.1, 0.4, 25  # the last is the rate times the rounds
PROBE_ROUNDS, PROBE_ROWS = 8, 10_000
MIN_THREADED_CELLS = 1_000_000  # on fewer, threads gain little, and crawl on a busy machine
TIE_MARGIN = 1e-5  # a threshold can equal a value, whose rounding must not change its side


def can_grow_trees(task: Task) -> bool:
    """Whether there are rows enough, and two classes in every fold's training rows."""
    has_enough = task.fold_count and len(task) >= MIN_ROWS_PER_CLASS * len(task.prior)
    return bool(has_enough) and all(
        len(task.labels[w > 0].unique()) > 1 for w in task.model_weights
    )


def column_limit(classes: int) -> int:
    """With over two classes, each costs a tree per round, so there are fewer columns."""
    return max(MAX_COLUMNS // (classes - 1), MIN_COLUMN_LIMIT)


def _as_expert(booster: Any, columns: Tensor, classes: int) -> TreeExpert:
    # scikit-learn has no public way to read these trees. A test compares the predictions.
    trees = [tree.nodes for one_round in booster._predictors for tree in one_round]
    nodes, sizes = np.concatenate(trees), list(map(len, trees))
    roots, outputs = np.cumsum([0, *sizes[:-1]]), booster.n_trees_per_iteration_
    children = np.stack([nodes["left"], nodes["right"]], 1) + np.repeat(roots, sizes)[:, None]
    children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
    depth = int(nodes["depth"].max())
    expert = TreeExpert(len(trees) // outputs, outputs, len(nodes), depth, classes)
    expert.roots.copy_(torch.tensor(roots))
    expert.column.copy_(columns[torch.tensor(nodes["feature_idx"].astype(np.int64))])
    expert.threshold.copy_(torch.tensor(nodes["num_threshold"] + TIE_MARGIN))
    expert.children_of.copy_(torch.tensor(children.ravel()))
    expert.value.copy_(torch.tensor(nodes["value"].copy()))
    expert.output_classes.copy_(torch.eye(classes)[booster.classes_[-outputs:]])
    return expert


def _grow(
    matrix: Matrix, task: Task, relevance: Tensor, watched: Task | None = None, **options: Any
) -> TreeExpert:
    """On the most relevant columns. It stops early once the `watched` rows gain no more."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    limit = min(column_limit(len(task.prior)), matrix.width, len(task) // 4 + 16)
    columns = relevance.topk(limit).indices
    task, validation = task.sample(MAX_CELLS // len(columns)), {}
    if watched and (watched := watched.take(torch.isin(watched.labels, task.labels))):
        validation = {
            "X_val": matrix.read(watched, columns).numpy(),
            "y_val": watched.labels.numpy(),
        }
        validation["sample_weight_val"] = watched.weights.numpy()
    defaults = {
        "max_leaf_nodes": int(np.clip(len(task) // 100, 8, 48)),
        "min_samples_leaf": int(np.clip(len(task) // 50, 5, 20)),
        "max_bins": int(np.clip(len(task) // 12, 16, 255)),
        "max_depth": MAX_DEPTH,
        "tol": 0.05 / len(task) ** 0.5,  # a smaller gain in ten rounds is not worth their time
        "l2_regularization": 1.0,
        "early_stopping": bool(validation),
        "random_state": 0,
    }
    weights = None if (task.weights == 1).all() else task.weights.numpy()
    booster = HistGradientBoostingClassifier(**defaults | options)
    values = matrix.read(task, columns).numpy()
    with one_thread("openmp") if values.size < MIN_THREADED_CELLS else nullcontext():
        booster.fit(values, task.labels.numpy(), weights, **validation)
    return _as_expert(booster, columns, len(task.prior))


def probe_trees(matrix: Matrix, task: Task, relevance: Tensor) -> TreeExpert:
    """A few quick rounds without the first fold, to see whether trees have anything to add."""
    known = task.take(task.folds != 0).sample(PROBE_ROWS)
    return _grow(matrix, known, relevance[0], max_iter=PROBE_ROUNDS, learning_rate=0.4, max_bins=32)


def fit_trees(matrix: Matrix, task: Task, relevance: Tensor) -> list[TreeExpert]:
    """A model for each fold, and last the final one. The first fold sets the number of rounds."""
    limit = min(MAX_ROUNDS, max(MAX_TREES // len(task.prior), PROBE_ROUNDS))
    rate = float(np.clip(FULL_PATH / limit, MIN_RATE, MAX_RATE))  # fewer rounds take longer steps

    def grow(model: int, rounds: int, watched: Task | None = None) -> TreeExpert:
        known = task.take(task.folds != model)
        return _grow(matrix, known, relevance[model], watched, max_iter=rounds, learning_rate=rate)

    first = grow(0, limit, task.fold(0))
    return [first, *(grow(model, first.shape[0]) for model in range(1, task.fold_count + 1))]
