"""Training and predicting from image files, beside a plain script with the same backbone.

The files are CIFAR-10 images, enlarged to a web photo's 640 x 480 and given some grain.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.tools import PLAIN, data, python, row, viewfuse
from viewfuse.loading.sources import read

COUNT, SIZE = 1500, 168
cifar, script = read(data("cifar-10-batches-bin")), PLAIN / "frozen_features.py"
grain = np.random.default_rng(0).normal(0, 3, (480, 640, 3))

with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    files, run, head = root / "photos", root / "run", root / "head.joblib"
    for index in range(COUNT):
        path = files / ("train" if index % 5 else "test") / cifar.labels[index] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        large = Image.fromarray(cifar.views["image"].values[index]).resize((640, 480))
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    row("Job", "ours, s", "plain script, s", "ratio", "accuracy, ours and plain")
    ours = viewfuse("train", files, "--out", run, "--set", f"images.size={SIZE}")
    theirs = python(script, "train", files, head, SIZE)
    scores = ", ".join(re.search(r"accuracy (\S+%)", own[2])[1] for own in (ours, theirs))
    row(f"train on {COUNT:,}", ours[0], theirs[0], theirs[0] / ours[0], scores)
    for folder in (files / "train", files / "test" / "cat"):
        ours = viewfuse("predict", run, folder, "--out", root / "p.csv")
        theirs = python(script, "predict", folder, head, SIZE)
        row(
            f"predict {len(list(folder.rglob('*.jpg'))):,}",
            ours[0],
            theirs[0],
            theirs[0] / ours[0],
            "",
        )
