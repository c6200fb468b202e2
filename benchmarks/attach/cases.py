"""The models and data that `attach` is judged on.

The default forms were chosen on the tuning cases, with other seeds and on validation images. The
held-out cases were run only after that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from benchmarks.attach import datasets, models
from benchmarks.attach.datasets import Split
from benchmarks.attach.training import Recipe
from viewfuse.models.classic import lenet

QUICK_CNN = Recipe("sgd", 0.001, 0.004, steps=4000, batch_size=100, bfloat16=True)
LENET = Recipe("sgd", 0.05, 1e-4, steps=2000, batch_size=100, bfloat16=True)
SMALL_TABLE = Recipe("adamw", 0.001, 0.01, steps=400, batch_size=64)
TWO_STREAMS = Recipe("adamw", 0.001, 0.01, steps=600, batch_size=64)


@dataclass(frozen=True)
class Case:
    name: str
    held_out: bool
    load: Callable[[int], Split]
    """From the seed."""
    build: Callable[[Split, float], nn.Module]
    """From the data and the dropout rate."""
    recipe: Recipe
    seeds: int = 3
    two_streams: bool = False
    slow: bool = False
    """Whether the arms that only vary the strength get one seed."""


def _classes(split: Split) -> int:
    return int(split.train.labels.max()) + 1


def images(
    name: str,
    held_out: bool,
    build: Callable[..., nn.Module],
    recipe: Recipe,
    count: int,
    size: int = 32,
    unit: float = 64.0,
    slow: bool = False,
) -> Case:
    """A network on the first `count` of CIFAR-10's training images."""
    return Case(
        name,
        held_out,
        lambda seed: datasets.cifar(count, size, unit),
        lambda split, dropout: build(classes=10, dropout=dropout),
        recipe,
        slow=slow,
    )


def _perceptron(table: str, held_out: bool, recipe: Recipe = SMALL_TABLE) -> Case:
    def build(split: Split, dropout: float) -> nn.Module:
        inputs = sum(view.shape[1] for view in split.train.views)
        return models.Perceptron(inputs, _classes(split), dropout)

    return Case(f"perceptron, {table}", held_out, partial(datasets.table, table), build, recipe, 5)


def _two_streams(name: str, held_out: bool, load: Callable[[int], Split] | None = None) -> Case:
    def build(split: Split, dropout: float) -> nn.Module:
        shapes = [view.shape[1:] for view in split.train.views]
        return models.TwoStreams(shapes, _classes(split), dropout)

    load = load or partial(datasets.table, name, views=(0, 1))
    seeds = 3 if name == "ASL" else 5
    return Case(f"two streams, {name}", held_out, load, build, TWO_STREAMS, seeds, True)


CASES = [
    images("Quick-CNN", False, models.quick_cnn, QUICK_CNN, 10_000, unit=1.0, slow=True),
    images("LeNet", False, lenet, LENET, 10_000, slow=True),
    images(
        "transformer",
        False,
        models.small_transformer,
        Recipe("adamw", 0.001, 0.05, steps=1000, batch_size=50, bfloat16=True),
        count=1000,
        size=16,
    ),
    _perceptron("ROSMAP", False),
    _perceptron("wikipedia", False),
    _perceptron("movies", False),
    _perceptron("pie", False),
    _perceptron("scene15", False, Recipe("sgd", 0.05, 1e-4, steps=1000, batch_size=64)),
    Case(
        "perceptron, synthetic clusters",
        False,
        datasets.clusters,
        lambda split, dropout: models.Perceptron(20, 2, dropout, width=64),
        Recipe("sgd", 0.05, 0.0, steps=500, batch_size=32),
        seeds=10,
    ),
    _two_streams("pie", False),
    _two_streams("handwritten", False),
    images(
        "ResNet, augmented",
        True,
        models.small_resnet,
        Recipe("sgd", 0.05, 5e-4, steps=1500, batch_size=32, augment=True, bfloat16=True),
        count=1000,
    ),
    images(
        "pretrained ResNet-18",
        True,
        models.pretrained_resnet,
        Recipe("adamw", 0.001, 0.01, steps=100, batch_size=32, bfloat16=True),
        count=500,
        size=48,
    ),
    _perceptron("prokaryotic", True, Recipe("sgd", 0.01, 1e-4, steps=800, batch_size=16)),
    _perceptron("cub", True),
    _perceptron("leaves", True),
    _perceptron("bbcsport", True, Recipe("adamw", 0.001, 0.01, steps=150, batch_size=64)),
    Case(
        "perceptron, 20,000 rows",
        True,
        lambda seed: datasets.cifar(20_000, size=8),
        lambda split, dropout: models.Perceptron(3 * 8 * 8, 10, dropout, width=512),
        Recipe("adamw", 0.002, 0.01, steps=1200, batch_size=256, bfloat16=True),
    ),
    _two_streams("leaves", True),
    _two_streams("cub", True),
    _two_streams("ASL", True, lambda seed: datasets.hand_signs()),
]

# These models barely overfit, so they show what a regularizer costs where it has nothing to gain.
UNDERFIT_CASES = [
    Case(
        "underfit: linear, scene15",
        False,
        partial(datasets.table, "scene15"),
        lambda split, dropout: models.linear_model(119, 15, dropout),
        Recipe("adamw", 0.01, 0.01, steps=400, batch_size=64),
        seeds=5,
    ),
    Case(
        "underfit: perceptron, 40,000 rows",
        False,
        lambda seed: datasets.cifar(40_000, size=8),
        lambda split, dropout: models.Perceptron(3 * 8 * 8, 10, dropout),
        Recipe("adamw", 0.001, 0.01, steps=1500, batch_size=128),
    ),
]
