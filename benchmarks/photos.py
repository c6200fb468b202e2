"""Training and predicting from image files, beside a plain script with the same backbone.

The files are CIFAR-10 images, enlarged to a web photo's 640 x 480 and given some grain. The plain
script reads them at 168 px, and viewfuse at that size, at a smaller one, and at its default.
"""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.tools import PLAIN, data, python, row, viewfuse
from viewfuse.loading.sources import read

FIRST, COUNT, SIZE = 20_000, 1500, 168
cifar, script = read(data("cifar-10-batches-bin")), PLAIN / "frozen_features.py"
grain = np.random.default_rng(0).normal(0, 3, (480, 640, 3))

with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    files, head, out = root / "photos", root / "head.joblib", root / "p.csv"
    for index in range(FIRST, FIRST + COUNT):
        path = files / ("train" if index % 5 else "test") / cifar.labels[index] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        large = Image.fromarray(cifar.views["image"].values[index]).resize((640, 480))
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    runs = {root / f"{side} px": ["--set", f"images.size={side}"] for side in (SIZE, 140)}
    runs[root / "default"] = []

    def compare(job: str, plain: float, ours: list[float]) -> None:
        row(job, plain, *(f"{seconds:.1f} ({plain / seconds:.2f})" for seconds in ours))

    row("Seconds (ratio)", "plain script", *(run.name for run in runs))
    ours = [viewfuse("train", files, "--out", run, *flags)[0] for run, flags in runs.items()]
    plain, _, said = python(script, "train", files, head, SIZE)
    compare(f"train on {COUNT:,}", plain, ours)
    scores = [json.loads((run / "metrics.json").read_text())["test"]["accuracy"] for run in runs]
    row("accuracy", re.search(r"accuracy (\S+%)", said)[1], *(f"{x:.1%}" for x in scores))
    for folder in (files, files / "test" / "cat"):
        ours = [viewfuse("predict", run, folder, "--out", out, "--overwrite")[0] for run in runs]
        plain = python(script, "predict", folder, head, SIZE)[0]
        compare(f"predict {len(list(folder.rglob('*.jpg'))):,}", plain, ours)

    predict, alone = ["predict", root / "140 px", "--probabilities", "--overwrite"], root / "1.csv"
    for _ in range(2):
        seconds = viewfuse(*predict, files, "--out", out, cache=root / "cache")[0]
    row(f"predict {COUNT:,} again, s", seconds)
    viewfuse(*predict, path, "--out", alone)
    among, alone = (pd.read_csv(file, index_col="id").filter(like="p_") for file in (out, alone))
    own = among[among.index.str.endswith(f"/{path.name}")]
    row("one file alone, or among all", f"{np.abs(own.to_numpy() - alone.to_numpy()).max():.1e}")
