"""CIFAR-10 under noise, blur and JPEG: the accuracy, the confidence, and the share marked.

python -m benchmarks.corruptions [RUN]    # without a run, it trains one by default settings
"""

import io
import sys
import tempfile
import warnings
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

import viewfuse as vf
from benchmarks.tools import data, row
from viewfuse.loading.sources import read

COUNT = 2000
rng = np.random.default_rng(0)


def noise(levels: int, channels: int = 3) -> Callable:
    return lambda x: (x + rng.normal(0, levels, (32, 32, channels))).clip(0, 255).round()


def blur(radius: float) -> Callable:
    return lambda x: Image.fromarray(x).filter(ImageFilter.GaussianBlur(radius))


def jpeg(quality: int) -> Callable:
    def compress(pixels: np.ndarray) -> Image.Image:
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file)

    return compress


CORRUPTIONS = {
    "clean": lambda x: x,
    **{f"noise of {levels} levels": noise(levels) for levels in (8, 16, 32)},
    "grey noise of 16 levels": noise(16, 1),
    **{f"blur of {radius} px": blur(radius) for radius in (0.5, 1)},
    **{f"JPEG at quality {quality}": jpeg(quality) for quality in (75, 30)},
}

warnings.simplefilter("ignore", vf.InputWarning)
path = data("cifar-10-batches-bin")
with tempfile.TemporaryDirectory() as folder:
    run = vf.load(sys.argv[1]) if sys.argv[1:] else vf.train(path, folder)
cifar = read(path)
rows = rng.choice(cifar.test_rows, COUNT, replace=False)
row("all test images, clean, %", 100 * run.metrics["test"]["accuracy"])
row(f"{COUNT:,} test images, %", "accuracy", "mean confidence", "unfamiliar")
for title, corrupt in CORRUPTIONS.items():
    images = np.array([corrupt(x) for x in cifar.views["image"].values[rows]], np.uint8)
    table = run.predict_frame({"image": images})
    shares = table["label"] == cifar.labels[rows], table["confidence"], table["unfamiliar"]
    row(title, *(f"{100 * share.mean():.1f}" for share in shares))
