"""Text, sound, series and omics files as they are shipped, beside plain scikit-learn."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import viewfuse as vf
from benchmarks.tools import PLAIN, data, python, row, viewfuse
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.settings import Settings
from viewfuse.studies.compare import comparison
from viewfuse.studies.runner import run_study
from viewfuse.workflows.prepare import open_dataset

SEEDS = range(3)
COMMANDS = {
    "mixed/reviews.csv": "text",
    "signals/digits": "sound",
    "signals/basicmotions.npz": "series",
}
OMICS = {
    "omics/GastricCancer_NMR.xlsx": "Class",
    "omics/10x_pbmc68k_reduced.h5ad": "bulk_labels",
    "omics/sinha": "Study.Group",
}


def train(path: Path, seed: int) -> tuple[float, float]:
    """The whole command's seconds, and the test AUC for two classes or else the accuracy."""
    with tempfile.TemporaryDirectory() as out:
        seconds = viewfuse("train", path, "--out", out, "--seed", seed)[0]
        run = vf.load(out)
    if len(run.classes) > 2:
        return seconds, run.metrics["test"]["accuracy"]
    dataset = run.read(path)
    test = dataset.take(dataset.test_rows)
    return seconds, roc_auc_score(
        test.targets(run.classifier.classes), run.predict_proba(test)[:, 1]
    )


def cross_validate(path: Path, label: str) -> list[str]:
    settings = Settings().updated({"data.label": label, "folds": 5})
    dataset, _ = open_dataset(path, settings, Progress())
    arms = [x for x in comparison(dataset, 1).arms if x.name in ("default", "logistic regression")]
    means = []
    for seed in SEEDS:  # each draws other folds
        study = comparison(dataset, 1).model_copy(update={"arms": arms, "details": False})
        with tempfile.TemporaryDirectory() as out:
            job = study, dataset, settings.updated({"seed": seed}), Path(out)
            rows = run_study(*job, Runtime.on(), Progress())["rows"]
        means.append([result["mean"] for result in rows[:2]])
    return [f"{x.mean():.1f} ({x.std(ddof=1):.1f})" for x in np.array(means).T]


warnings.simplefilter("ignore", vf.InputWarning)
row("Data", "AUC or accuracy, by seed", "plain script", "ours, s", "plain script, s")
for name, script in [*COMMANDS.items(), ("omics/ROSMAP", None)]:
    seconds, scores = zip(*(train(data(name), seed) for seed in SEEDS), strict=True)
    peer_seconds, _, peer = python(PLAIN / f"{script}.py", data(name)) if script else ("", 0, "")
    listed = ", ".join(f"{score:.4f}" for score in scores)
    row(name, listed, peer.strip()[:6], float(np.median(seconds)), peer_seconds)
print()
row("Five-fold accuracy, % (sd)", "default", "logistic regression")
for name, label in OMICS.items():
    row(name, *cross_validate(data(name), label))
