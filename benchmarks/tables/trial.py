"""Fit and measure one arm: python -m benchmarks.tables.trial ARM JOB.pickle ...

It imports only what the arm needs, so that another release or environment can run it. Each job's
result is written beside it.
"""

import json
import pickle
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

CORRUPTED_VIEWS = 4
AUTOGLUON_SECONDS = 120
BASELINES = {
    "SVM": lambda seed: SVC(C=10, kernel=rbf_kernel),  # the usual kernel, computed faster
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
    "forest": lambda seed: RandomForestClassifier(300, random_state=seed),
}
UNTUNED = {"train.refit": False, "data.validation_share": 0}


def scrambled(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Half of the columns change places."""
    order = np.arange(x.shape[1])
    moved = rng.permutation(order)[: len(order) // 2]
    order[np.sort(moved)] = moved
    return x[:, order]


CORRUPTIONS = {
    "missing": lambda x, rng: 0 * x,
    "noisy": lambda x, rng: x + rng.normal(0, 2, x.shape),
    "swapped": lambda x, rng: rng.permutation(x),
    "spikes": lambda x, rng: x + 8 * (rng.random(x.shape) < 0.1),
    "scrambled": scrambled,
}


def split(views: list[np.ndarray], y: np.ndarray, seed: int, develop: bool) -> tuple:
    """Training views and labels, then test ones. All are standardised on the training rows."""
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    if develop:
        train, test = train_test_split(train, test_size=0.2, stratify=y[train], random_state=seed)
    views = [StandardScaler().fit(x[train]).transform(x) for x in views]
    return [x[train] for x in views], y[train], [x[test] for x in views], y[test]


def robustness(predict, views: list[np.ndarray], y: np.ndarray, seed: int) -> dict[str, float]:
    rng, result = np.random.default_rng(seed), {"clean": 100 * np.mean(predict(views) == y)}
    for name, corrupt in CORRUPTIONS.items():
        correct = [
            predict([*views[:i], corrupt(x, rng), *views[i + 1 :]]) == y
            for i, x in enumerate(views[:CORRUPTED_VIEWS])
        ]
        result[name] = 100 * np.mean(correct)
    return result


def autogluon(views, y, test_views, test_y, seed) -> dict[str, float]:
    import pandas as pd
    from autogluon.tabular import TabularPredictor

    table, test = (pd.DataFrame(np.hstack(x)).add_prefix("x") for x in (views, test_views))
    with tempfile.TemporaryDirectory() as folder:
        model, began = TabularPredictor("y", path=folder, verbosity=0), time.perf_counter()
        options = {"time_limit": AUTOGLUON_SECONDS, "num_cpus": 1}
        # As text, or it takes many classes for a regression.
        model.fit(table.assign(y=y.astype(str)), presets="medium_quality", **options)
        seconds = time.perf_counter() - began
        correct = model.predict(test) == test_y.astype(str)
        return {"clean": 100 * correct.mean(), "seconds": seconds}


def viewfuse(settings, views, y, test_views, test_y, seed) -> dict[str, float]:
    import torch

    import viewfuse as vf

    torch.set_num_threads(1)
    model, began = vf.MultiViewClassifier(seed, settings=settings), time.perf_counter()
    model.fit(views, y)
    result = {"seconds": time.perf_counter() - began}
    probabilities = model.predict_proba(test_views)
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == test_y
    gaps = np.bincount(np.minimum(confidence * 15, 14).astype(int), confidence - correct)
    result["calibration error"] = np.abs(gaps).sum() / len(test_y)
    result["log loss"] = -np.log(probabilities[np.arange(len(test_y)), test_y]).mean()
    return result | robustness(model.predict, test_views, test_y, seed)


def measure(arm: str, views, y, test_views, test_y, seed: int) -> dict[str, float]:
    if arm == "AutoGluon":
        return autogluon(views, y, test_views, test_y, seed)
    if arm in BASELINES:
        model = BASELINES[arm](seed).fit(np.hstack(views), y)
        return robustness(lambda x: model.predict(np.hstack(x)), test_views, test_y, seed)
    if arm.endswith("views"):
        import viewfuse as vf

        settings = UNTUNED if arm.startswith("released") else {}
        alone = [vf.MultiViewClassifier(seed, settings=settings).fit([x], y) for x in views]
        scores = [model.score([x], test_y) for model, x in zip(alone, test_views, strict=True)]
        return {f"view {number}": 100 * score for number, score in enumerate(scores)}
    settings = {} if arm in ("default", "released") else json.loads(arm)
    return viewfuse(settings, views, y, test_views, test_y, seed)


if __name__ == "__main__":
    for path in map(Path, sys.argv[2:]):
        job = pickle.loads(path.read_bytes())
        parts = split(*pickle.loads(Path(job["data"]).read_bytes()), job["seed"], job["develop"])
        result = measure(sys.argv[1], *parts, job["seed"])
        path.with_suffix(".json").write_text(json.dumps(result))
