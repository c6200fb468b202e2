"""The benchmark's data, as standardised tensors with one tensor per view."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from torch import Tensor

from benchmarks.tools import data
from viewfuse.loading import ReadRequest
from viewfuse.loading.sources import read
from viewfuse.settings import DataSettings

CIFAR_TEST = slice(50_000, 60_000)
CIFAR_VALIDATION = slice(40_000, 50_000)


class Samples(NamedTuple):
    views: list[Tensor]
    labels: Tensor

    def take(self, rows: object) -> Samples:
        return Samples([view[rows] for view in self.views], self.labels[rows])


class Split(NamedTuple):
    train: Samples
    test: Samples


@cache
def _cifar() -> Samples:
    dataset = read(data("cifar-10-batches-bin"))
    images = torch.from_numpy(dataset.views["image"].values.copy()).permute(0, 3, 1, 2)
    return Samples([images], torch.from_numpy(dataset.targets(dataset.classes)))


@cache
def cifar(count: int, size: int = 32, unit: float = 64.0, scored: str = "test") -> Split:
    """The first `count` training images, less their mean image, with `unit` grey levels as 1.

    `scored` is the official "test" part, or for "validation" the last 10,000 training images.
    """
    parts = []
    for rows in (slice(count), CIFAR_TEST if scored == "test" else CIFAR_VALIDATION):
        (images,), labels = _cifar().take(rows)
        parts.append((F.interpolate(images.float(), size, mode="bilinear", antialias=True), labels))
    mean = parts[0][0].mean(0)
    return Split(*(Samples([(images - mean) / unit], labels) for images, labels in parts))


@cache
def _table(name: str) -> Samples:
    if name == "ROSMAP":

        def both_parts(stem: str) -> Tensor:
            paths = [data(f"omics/ROSMAP/{stem}_{part}.csv") for part in ("tr", "te")]
            return torch.tensor(np.concatenate([np.loadtxt(p, delimiter=",") for p in paths]))

        return Samples([both_parts(view).float() for view in "123"], both_parts("labels").long())
    dataset = read(
        data(f"tables/{name}.mat"), ReadRequest(DataSettings(samples_in=_samples_in(name)))
    )
    matrices = [column.values for column in dataset.views.values()]
    views = [torch.tensor(m.toarray() if sparse.issparse(m) else m).float() for m in matrices]
    return Samples(views, torch.from_numpy(dataset.targets(dataset.classes)))


def _samples_in(name: str) -> str | None:
    return "rows" if name == "cora" else None  # its square views do not say


def table(name: str, seed: int, views: tuple[int, ...] | None = None) -> Split:
    """A stratified half to train on, drawn by `seed`, and the other half to test on."""
    samples = _table(name)
    train, test = train_test_split(
        np.arange(len(samples.labels)), test_size=0.5, stratify=samples.labels, random_state=seed
    )
    chosen = [samples.views[index] for index in views or range(len(samples.views))]
    scaled = [
        (view - view[train].mean(0)) / view[train].std(0).where(view[train].std(0) > 0, 1.0)
        for view in chosen
    ]
    samples = Samples(scaled, samples.labels)
    return Split(samples.take(train), samples.take(test))


def clusters(seed: int) -> Split:
    """Two classes of four clusters each, which a pull towards same-class samples could blur."""
    x, y = make_classification(3000, 20, n_informative=6, n_clusters_per_class=4, random_state=seed)
    samples = Samples([torch.tensor(x).float()], torch.tensor(y))
    return Split(samples.take(slice(400)), samples.take(slice(400, None)))


@cache
def hand_signs(size: int = 16) -> Split:
    """Colour and depth, with the recording's later half as the test part."""
    path = data("asl/manifest.csv")
    manifest = pd.read_csv(path)
    train = torch.tensor((manifest["split"] == "train").to_numpy())
    views = []
    for column in ("rgb", "depth"):
        pixels = np.stack([np.atleast_3d(Image.open(path.parent / f)) for f in manifest[column]])
        images = torch.from_numpy(pixels.astype("float32")).permute(0, 3, 1, 2)
        images = F.interpolate(images, size, mode="bilinear", antialias=True)
        within_image = (1, 2, 3)
        centred = images - images.mean(within_image, keepdim=True)
        views.append(centred / centred.std(within_image, keepdim=True))
    samples = Samples(views, torch.tensor(pd.factorize(manifest["label"])[0]))
    return Split(samples.take(train), samples.take(~train))
