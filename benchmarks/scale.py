"""How time and memory grow with the data."""

import json
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from PIL import Image
from scipy.io import savemat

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
    row(
        title,
        metrics["samples"]["train"] / metrics["samples_per_second"],
        seconds,
        round(megabytes),
    )


with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    row("Data", "epoch, s", "whole command, s", "peak MB")
    for count in (10_000, 100_000):
        views = {name: rng.random((count, 100), np.float32) for name in "ab"}
        np.savez(root / f"{count}.npz", y=np.arange(count) % 5, **views)
        train(f"table, {count:,} rows", root / f"{count}.npz", *ONE_PASS)
    for count in (1500, 15_000):
        for index in range(count):
            path = root / str(count) / str(index % 5) / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 255, (8, 8, 3), np.uint8)).resize((128, 128)).save(path)
        streamed = ["--model", "cnn", "--set", "data.memory_gb=0"]
        train(f"streamed images, {count:,}", root / str(count), *ONE_PASS, *streamed)
    wide = sp.random_array((20_000, 100_000), density=0.001, format="csc", rng=rng)
    savemat(root / "sparse.mat", {"X": wide, "y": np.arange(20_000) % 5})
    train("sparse, 20,000 x 100,000", root / "sparse.mat", *ONE_PASS)
