"""How time and memory grow with the data."""

import json
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from PIL import Image
from scipy.io import savemat
from sklearn.datasets import make_classification

from benchmarks.tools import row, viewfuse

rng = np.random.default_rng(0)
ONE_PASS = [
    "--epochs",
    1,
    "--set",
    "regularizers={}",
    "--set",
    "train.refit=false",
    "--set",
    "data.validation_share=0.05",
]


def train(title: str, source: Path, *options: object) -> None:
    out = source.with_name(f"{source.name}-run")
    seconds, megabytes, _ = viewfuse("train", source, "--out", out, *options)
    metrics = json.loads((out / "metrics.json").read_text())
    row(title, 100 * metrics["test"]["accuracy"], seconds, round(megabytes))


with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    row("Data", "accuracy, %", "whole command, s", "peak MB")
    for rows, views, columns in [
        (50_000, 2, 50),
        (500_000, 2, 50),
        (2000, 20, 20),
        (2000, 200, 20),
    ]:
        width, path = views * columns, root / f"{rows}x{views}.npz"
        x, y = make_classification(rows, width, n_informative=40, n_classes=5, random_state=0)
        parts = enumerate(np.split(x.astype(np.float32), views, 1))
        np.savez(path, y=y, **{f"view{number}": part for number, part in parts})
        train(f"{rows:,} rows, {views} views of {columns} columns", path)
    for count in (1500, 15_000):
        for index in range(count):
            path = root / str(count) / str(index % 5) / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 255, (8, 8, 3), np.uint8)).resize((128, 128)).save(path)
        streamed = ["--model", "cnn", "--set", "data.memory_gb=0"]
        train(f"streamed images, {count:,}", root / str(count), *ONE_PASS, *streamed)
    wide = sp.random_array((20_000, 100_000), density=0.001, format="csc", rng=rng)
    savemat(root / "sparse.mat", {"X": wide, "y": np.arange(20_000) % 5})
    train("sparse, 20,000 x 100,000", root / "sparse.mat")
