"""Starting up, and tables from end to end: small and large, beside scikit-learn."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import viewfuse as vf
from benchmarks.tools import python, race, row, viewfuse

(help_,) = race(lambda: viewfuse("--help"))
code = "import timeit, torch; print(timeit.timeit('import viewfuse; viewfuse.attach', number=1))"
row("viewfuse --help, s", help_)
row(
    "import viewfuse and attach after torch, s", min(float(python("-c", code)[2]) for _ in range(3))
)

print()
row("Three table views", "ours", "peer", "peer / ours", "accuracy, ours and peer")
for count in (300, 30_000):
    X, y = make_classification(count + 2000, 300, n_informative=40, n_classes=8, random_state=0)
    X, y, fresh, truth = X[:count], y[:count], X[count:].astype(np.float32), y[count:]
    ours = vf.MultiViewClassifier(0, views=(100, 100, 100))
    peer = make_pipeline(
        StandardScaler(), MLPClassifier((256, 256), early_stopping=True, random_state=0)
    )
    seconds = []
    for model in (ours, peer):
        began = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - began)
    scores = f"{ours.score(fresh, truth):.1%}, {peer.score(fresh, truth):.1%}"
    row(f"fit {count:,} rows, s; peer: MLPClassifier", *seconds, seconds[1] / seconds[0], scores)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    ours.save(folder / "run")
    run = vf.load(folder / "run", "cpu")
    for rows in (fresh[:1], fresh):
        views = np.split(rows, 3, 1)
        times = race(lambda own=views: run.predict(own), lambda own=rows: peer.predict(own))
        row(f"predict {len(rows):,} rows, ms", *(1000 * t for t in times), times[1] / times[0], "")
    titles = [f"view{view}_{place}" for view in (1, 2, 3) for place in range(100)]
    pd.DataFrame(X, columns=titles).assign(label=y).to_csv(
        folder / "t.csv", index=False, float_format="%.4f"
    )
    floor = python("-c", f"import torch, pandas; pandas.read_csv({str(folder / 't.csv')!r})")[0]
    for command in (
        ["inspect", folder / "t.csv"],
        ["evaluate", folder / "run", folder / "t.csv"],
        ["predict", folder / "run", folder / "t.csv", "--out", folder / "p.csv"],
        ["export", folder / "run", "--out", folder / "m.onnx"],
    ):
        took = viewfuse(*command)[0]
        row(f"{command[0]}, s; floor: import torch, read the CSV", took, floor, floor / took, "")
