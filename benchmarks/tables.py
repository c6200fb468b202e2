"""Accuracy on six multi-view tables, beside scikit-learn: clean, one view missing, one view noisy.

python -m benchmarks.tables [--develop] [ARM ...]. With --develop, the test rows are thrown away
and a fifth of the training rows stands in for them; design choices are made that way only.
"""

import json
import sys
import time

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import viewfuse as vf
from benchmarks.tools import data, row
from viewfuse.evaluation.metrics import calibration_error
from viewfuse.learners.network.tuning import CANDIDATES
from viewfuse.loading.sources import read

SETS = ["handwritten", "scene15", "pie", "cub", "bbcsport", "leaves"]
BASELINES = {
    "SVM": lambda seed: SVC(C=10),
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
    "forest": lambda seed: RandomForestClassifier(300, random_state=seed, n_jobs=-1),
}
BOTH, FIXED = CANDIDATES[0], {"train.refit": False, "data.validation_share": 0}
ARMS = {
    "default": {},
    "both, untuned": FIXED | {"regularizers": BOTH},
    "CorrReg only": FIXED | {"regularizers.corrreg": BOTH["corrreg"]},
    "Min-Max only": FIXED | {"regularizers.minmax": BOTH["minmax"]},
    "neither": FIXED | {"regularizers": {}},
}


def measure(predict, views: list[np.ndarray], y: np.ndarray, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    damages = [
        lambda x: 0 * x,
        lambda x: x + rng.normal(0, 2, x.shape),
        lambda x: rng.permutation(x),
    ]
    damaged = [
        np.mean([predict([*views[:i], hurt(x), *views[i + 1 :]]) == y for i, x in enumerate(views)])
        for hurt in damages
    ]
    return [100 * share for share in (np.mean(predict(views) == y), *damaged)]


def trial(arm: str, views: list[np.ndarray], y: np.ndarray, seed: int) -> list[float]:
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    if "--develop" in sys.argv:
        train, test = train_test_split(train, test_size=0.2, stratify=y[train], random_state=seed)
    views = [StandardScaler().fit(x[train]).transform(x) for x in views]
    known, fresh, began = [x[train] for x in views], [x[test] for x in views], time.perf_counter()
    if arm in BASELINES:
        model = BASELINES[arm](seed).fit(np.hstack(known), y[train])
        return [
            *measure(lambda own: model.predict(np.hstack(own)), fresh, y[test], seed),
            np.nan,
            np.nan,
        ]
    if arm == "best view":
        alone = [
            vf.MultiViewClassifier(seed, settings=ARMS["both, untuned"]).fit([x], y[train])
            for x in known
        ]
        return [100 * model.score([x], y[test]) for model, x in zip(alone, fresh, strict=True)]
    model = vf.MultiViewClassifier(
        seed,
        settings=ARMS[arm] if arm in ARMS else FIXED | {"regularizers": BOTH} | json.loads(arm),
    )
    seconds = model.fit(known, y[train]) and time.perf_counter() - began
    confidence, answers = torch.tensor(model.predict_proba(fresh)).max(1)
    error = calibration_error(confidence, answers == torch.tensor(y[test]))
    return [*measure(model.predict, fresh, y[test], seed), 100 * error, seconds]


def load(name: str) -> tuple[list[np.ndarray], np.ndarray]:
    dataset = read(data(f"tables/{name}.mat"))
    views = [column.values for column in dataset.views.values()]
    return [x.toarray() if sp.issparse(x) else x.astype(float) for x in views], dataset.targets(
        dataset.classes
    )


sets, baselines = {name: load(name) for name in SETS}, []
row(
    "Arm",
    "set",
    "clean",
    "missing",
    "noisy",
    "swapped",
    "calibration error, %",
    "fit, s",
    "sd of clean over seeds",
)
for arm in [arg for arg in sys.argv[1:] if arg != "--develop"] or [*BASELINES, *ARMS, "best view"]:
    results = [np.array([trial(arm, *own, seed) for seed in range(3)]) for own in sets.values()]
    if arm == "best view":
        row(
            arm,
            *(f"{name} {own.mean(0).max():.2f}" for name, own in zip(sets, results, strict=True)),
        )
        continue
    for name, own in [*zip(sets, results, strict=True), ("mean", np.mean(results, 0))]:
        row(arm, name, *own.mean(0), own[:, 0].std(ddof=1))
    baselines += [np.mean(results, 1)] * (arm in BASELINES)
    if arm == "forest":
        best = np.max(baselines, 0)[:, :4]
        for name, own in [*zip(sets, best, strict=True), ("mean", best.mean(0))]:
            row("best baseline", name, *own)
