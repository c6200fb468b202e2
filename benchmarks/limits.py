"""Unfamiliar samples, conformal sets and a view of noise, on the twelve tables.

python -m benchmarks.limits [SEED ...]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import viewfuse as vf
from benchmarks.tables.sets import SETS, load
from benchmarks.tools import row

SPOILERS = {
    "x 10": lambda x, rng: 10 * x,
    "/ 10": lambda x, rng: x / 10,
    "uniform": lambda x, rng: rng.uniform(x.min(), x.max(), x.shape),
    "wild": lambda x, rng: x.mean() + 10 * x.std() * rng.normal(size=x.shape),
}
"""Each changes one view, and the others stay as they are."""


def trial(name: str, seed: int, folder: Path) -> dict[str, float]:
    (arrays, y), rng = load(name), np.random.default_rng(seed)
    _, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    sides = np.where(np.isin(np.arange(len(y)), test), "test", "train")
    views = {f"view{number}": x for number, x in enumerate(arrays)}
    for file, more in (("noise", {"noise": rng.normal(size=(len(y), 200))}), ("plain", {})):
        np.savez(folder / f"{file}.npz", **views, **more, y=y, split=sides)
    settings = {"seed": seed, "data.keep": list(views)}
    run = vf.train(folder / "plain.npz", folder / "plain", settings)
    fresh = {view: x[test] for view, x in views.items()}

    def marked(changes: dict) -> float:
        """Among the rows that changed, as a row of zeros may not."""
        is_same = np.all([(x == fresh[view]).all(1) for view, x in changes.items()], 0)
        flags = run.predict_frame(fresh | changes)["unfamiliar"]
        return (flags[~is_same] if changes else flags).mean()

    def covered(coverage: float, missing: list[str]) -> float:
        sets = run.predict_frame(fresh | dict.fromkeys(missing), coverage=coverage)["label_set"]
        return np.mean([label in own for label, own in zip(y[test], sets, strict=True)])

    result = {"ordinary": marked({})}
    for title, spoil in SPOILERS.items():
        result[title] = np.mean([marked({view: spoil(x, rng)}) for view, x in fresh.items()])
    result["all / 10"] = marked({view: x / 10 for view, x in fresh.items()})
    result |= {"0.95": covered(0.95, []), "0.9": covered(0.9, [])}
    result["one missing"] = np.mean([covered(0.95, [view]) for view in views])
    result["one left"] = np.mean([covered(0.95, [*views.keys() - {view}]) for view in views])
    with_noise = vf.train(folder / "noise.npz", folder / "noise", settings)
    return result | {"noise's credit": with_noise.metrics["views"]["noise"]["credit"]}


warnings.simplefilter("ignore", vf.InputWarning)
means = []
for name in SETS:
    results = []
    for seed in map(int, sys.argv[1:] or "012"):
        with tempfile.TemporaryDirectory() as folder:
            results.append(trial(name, seed, Path(folder)))
    means.append(100 * pd.DataFrame(results).mean())
    if len(means) == 1:
        row("%", *means[0].index)
    row(name, *(f"{share:.1f}" for share in means[-1]))
row("mean", *(f"{share:.1f}" for share in pd.DataFrame(means).mean()))
