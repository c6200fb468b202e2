"""Each kind of expert against the library model that it stands for."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from viewfuse.learners.stack import algebra, kernel, linear, trees
from viewfuse.learners.stack.task import NEVER_HELD_OUT, Matrix, Task
from viewfuse.models.stack.embedding import Embedded


def problem(rows=400, width=6, classes=3, seed=0):
    """Points about 1 apart, whose class depends on the first two columns, and not linearly."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 200, width))
    labels = np.digitize(x[:, 0] + x[:, 1] ** 2, np.linspace(0, 2, classes + 1)[1:-1])
    points = torch.tensor(x / np.sqrt(2 * width), dtype=torch.float32)
    folds = torch.tensor(rng.choice([0, 1, NEVER_HELD_OUT, NEVER_HELD_OUT], rows))
    weights, labels = torch.tensor(rng.uniform(0.5, 1.5, rows)).float(), torch.tensor(labels[:rows])
    task = Task(np.arange(rows), labels, weights, folds, 2, torch.bincount(labels) / rows)
    return Matrix(lambda rows: points[rows], width), task, points[rows:]


def scores(expert, points):
    return expert(Embedded(points, points, points)).numpy()


@pytest.mark.parametrize("many_threads", [1, 99], ids=["torch", "numpy"])
@pytest.mark.parametrize("max_exact_rows", [5000, 0], ids=["exact", "on landmarks"])
def test_kernel_experts_follow_kernel_ridge(monkeypatch, max_exact_rows, many_threads):
    monkeypatch.setattr(algebra, "MANY_THREADS", many_threads)
    monkeypatch.setattr(kernel, "MAX_EXACT_ROWS", max_exact_rows)
    monkeypatch.setattr(kernel, "RIDGES", (0.5,))
    matrix, task, new = problem()
    for fold, expert in enumerate(kernel.fit_kernel(matrix, task)):
        known = task.take(task.folds != fold)
        reference = KernelRidge(0.5, kernel="rbf", gamma=1)
        expected = reference.fit(matrix.read(known), known.targets, known.weights).predict(new)
        assert np.abs(scores(expert, new) - expected).mean() < 0.07 * expected.std()


def test_linear_experts_are_ridge_regression_without_their_fold(monkeypatch):
    monkeypatch.setattr(linear, "RIDGES", (2.0,))
    matrix, task, new = problem()
    experts = linear.fit_linear(
        matrix, task, linear.class_covariances(matrix, task), torch.zeros(6)
    )
    for fold, expert in enumerate(experts):
        known = task.take(task.folds != fold)
        reference = Ridge(2.0 * matrix.width)
        expected = reference.fit(matrix.read(known), known.targets, known.weights).predict(new)
        mean = np.average(known.targets, 0, known.weights)  # the combiner supplies the prior
        np.testing.assert_allclose(scores(expert, new), expected - mean, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_trees_predict_as_in_scikit_learn(monkeypatch, classes):
    monkeypatch.setattr(trees, "TIE_MARGIN", 0)
    matrix, task, new = problem(classes=classes)
    booster = HistGradientBoostingClassifier(max_iter=20).fit(matrix.read(task), task.labels)
    found = scores(trees._as_expert(booster, torch.arange(6), classes), new)
    expected = booster.decision_function(new).reshape(len(new), -1)
    difference = found[:, -expected.shape[1] :] - expected  # the combiner supplies the prior
    np.testing.assert_allclose(difference, difference[:1].repeat(len(new), 0), atol=1e-4)


def test_a_sample_of_rows_keeps_rare_classes_and_the_prevalence():
    labels = (torch.arange(20_000) % 200 == 0).long()
    folds, prior = torch.zeros_like(labels), torch.tensor([0.995, 0.005])
    part = Task(np.arange(20_000), labels, torch.ones(20_000), folds, 1, prior).sample(1000)
    assert 900 < len(part) < 1100 and part.labels.sum() == 100
    assert (part.weights * part.labels).mean() == pytest.approx(0.005, rel=0.15)
