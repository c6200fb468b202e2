"""Whether `attach` with its default weights ever costs accuracy: 5 paired seeds per row."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale
from timm.models import VisionTransformer
from torch import nn

import viewfuse as vf
from benchmarks.tools import data, row
from viewfuse.data.sources import read
from viewfuse.studies.statistics import paired_difference


class Rescaled(nn.Linear):
    """A classifier whose input and contributions are `factor` times the usual."""

    def __init__(self, width: int, classes: int, factor: float) -> None:
        super().__init__(width, classes)
        self.register_forward_pre_hook(lambda _, inputs: inputs[0] * factor)
        self.register_forward_hook(
            lambda layer, _, output: (output - layer.bias) / factor + layer.bias
        )


def perceptron(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(119, width), nn.ReLU())


def convolutional(width: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *block(3, 12),
        *block(12, 24),
        *block(24, 32),
        nn.Flatten(),
        nn.Linear(512, width),
        nn.ReLU(),
    )


def transformer(width: int) -> nn.Module:
    body = VisionTransformer(8, 4, 1, num_classes=width, embed_dim=32, depth=1, num_heads=2)
    return nn.Sequential(body, nn.GELU())


def right(build, x, y, width: int, factor: float, seed: int, regularized: bool) -> np.ndarray:
    torch.manual_seed(seed)
    model = nn.Sequential(build(width), Rescaled(width, int(y.max()) + 1, factor))
    regs, optimizer = (
        vf.attach(model, None if regularized else {}),
        torch.optim.AdamW(model.parameters()),
    )
    schedule, known = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, 300), len(x) * 2 // 3
    for rows in torch.randint(known, (300, 64)):
        optimizer.zero_grad()
        (F.cross_entropy(model(x[rows]), y[rows]) + regs.penalty(y[rows])).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return 100.0 * (model.eval()(x[known:]).argmax(1) == y[known:]).numpy()


scenes, cifar, digits = (
    read(data("tables/scene15.mat")),
    read(data("cifar-10-batches-bin")),
    load_digits(),
)
jobs = {
    "perceptron, Scene-15": (
        perceptron,
        scale(np.hstack([c.values for c in scenes.views.values()])),
        scenes.targets(scenes.classes),
    ),
    "CNN, 6,000 of CIFAR-10": (
        convolutional,
        cifar.views["image"].values[:6000].transpose(0, 3, 1, 2) / 64 - 2,
        cifar.targets(cifar.classes)[:6000],
    ),
    "transformer, digits": (transformer, digits.images[:, None] / 8 - 1, digits.target),
}
row("Model and data", "layer", "plain", "change with attach [95%]")
for title, (build, x, y) in jobs.items():
    order = np.random.default_rng(0).permutation(len(x))
    x, y = torch.tensor(x[order]).float(), torch.tensor(y[order])
    for layer, width, factor in [
        ("usual", 48, 1),
        ("10 x wider", 480, 1),
        ("x 1,000", 48, 1e3),
        ("/ 1,000", 48, 1e-3),
    ]:
        plain, ours = (
            np.array([right(build, x, y, width, factor, s, on) for s in range(5)]) for on in (0, 1)
        )
        row(
            title,
            layer,
            f"{plain.mean():.1f}",
            "{:+.1f} [{:+.1f}, {:+.1f}]".format(*paired_difference(ours - plain)),
        )
