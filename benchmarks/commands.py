"""Every command and Python call, for each kind of view, on few and on many generated samples.

python -m benchmarks.commands [KIND ...]
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile
import trimesh
from PIL import Image

import viewfuse as vf
from benchmarks.tools import python, race, row, viewfuse

FEW = 45
rng = np.random.default_rng(0)
WORDS = ["".join(rng.choice(list("aeioubdgklmnprst"), 6)) for _ in range(5000)]


def table(folder: Path, label: int, number: int) -> dict:
    values = rng.normal(size=100) + label * (np.arange(100) % 10 == 0) / 2
    return {f"{'ab'[n % 2]}_{n}": round(value, 4) for n, value in enumerate(values)}


def text(folder: Path, label: int, number: int) -> dict:
    words = [WORDS[(rank + 7 * label) % len(WORDS)] for rank in rng.zipf(1.3, 50)]
    return {"note": " ".join(words), "seen": np.datetime64("2020-01-01") + rng.integers(2000)}


def wave(label: int, steps: int) -> np.ndarray:
    return np.sin(np.arange(steps) / (3 + label) + 6 * rng.random()) + rng.normal(size=steps)


def series(folder: Path, label: int, number: int) -> dict:
    np.save(folder / f"{number}.npy", [wave(label, 200) for _ in range(6)])
    return {"motion": f"{number}.npy"}


def sound(folder: Path, label: int, number: int) -> dict:
    soundfile.write(folder / f"{number}.wav", wave(label, 16_000) / 8, 16_000)
    return {"sound": f"{number}.wav"}


def photo(folder: Path, label: int, number: int) -> dict:
    pixels = rng.integers(256, size=(3 + 2 * label, 4, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((640, 480)).save(folder / f"{number}.jpg")
    return {"photo": f"{number}.jpg"}


def rgbd(folder: Path, label: int, number: int) -> dict:
    depth = Image.fromarray(rng.uniform(900, 1100, (3 + label, 4)).astype(np.float32))
    millimetres = np.asarray(depth.resize((320, 240))).astype(np.uint16)
    Image.fromarray(millimetres).save(folder / f"{number}.png")
    return photo(folder, label, number) | {"depth": f"{number}.png"}


def mesh(folder: Path, label: int, number: int) -> dict:
    shape = trimesh.creation.cylinder(1, 2, sections=(4, 8, 64)[label]).subdivide()
    shape.apply_scale(rng.uniform(0.7, 1.4, 3)).export(folder / f"{number}.off")
    return {"shape": f"{number}.off"}


MANY = {table: 10_000, text: 4000, series: 2000, sound: 2000, photo: 1000, rgbd: 400, mesh: 250}


def timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(kind: Callable, count: int, folder: Path) -> list[float]:
    """The commands run from a cold cache, and the Python calls with none."""
    rows = pd.DataFrame([kind(folder, n % 3, n) | {"label": f"c{n % 3}"} for n in range(count)])
    data, one, run = folder / "all.csv", folder / "one.csv", folder / "run"
    rows.to_csv(data, index=False)
    rows[:1].to_csv(one, index=False)
    commands = [
        ["inspect", data, "--out", folder / "sheet.png"],
        ["train", data, "--out", run],
        ["predict", run, data, "--out", folder / "p.csv"],
        ["export", run, "--out", folder / "m.onnx"],
    ]
    seconds = [viewfuse(*command)[0] for command in commands]
    with patch.dict(os.environ, VIEWFUSE_CACHE_GB="0"):
        loaded = vf.load(run)
        (single,) = race(lambda: loaded.predict(one), seconds=0.2, rounds=3)
        return [*seconds, timed(lambda: vf.load(run)), single, timed(lambda: loaded.embed(data))]


warnings.simplefilter("ignore", vf.InputWarning)
row("importing torch and pandas, s", python("-c", "import torch, pandas")[0])
row("Seconds", "samples", "inspect", "train", "predict", "export", "load", "one file", "embed")
for kind, many in MANY.items():
    for count in (FEW, many) if kind.__name__ in (sys.argv[1:] or [kind.__name__]) else ():
        with tempfile.TemporaryDirectory() as folder:
            row(kind.__name__, f"{count:,}", *measure(kind, count, Path(folder)))
