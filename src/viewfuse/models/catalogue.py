"""The papers' networks that read pictures directly, by the names that `--model` takes."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from viewfuse.config import ModelOptions
from viewfuse.models.classic import lenet, network_in_network, quick_cnn
from viewfuse.models.convnet import ConvNet
from viewfuse.models.network import Network, Output
from viewfuse.models.residual import densenet_bc, preact_resnet


class Shape(NamedTuple):
    classes: int
    channels: tuple[int, ...]
    size: int


class Stack(Network):
    """Presents an `nn.Sequential` to the loop, keeping its layers' names.

    Several views are stacked as channels.
    """

    def __init__(self, layers: nn.Sequential, fusion_layer: str) -> None:
        super().__init__()
        for name, layer in layers.named_children():
            self.add_module(name, layer)
            self.classifier_layer = name
        self.fusion_layer = fusion_layer

    def forward(self, views: list[Tensor]) -> Output:
        x = views[0] if len(views) == 1 else torch.cat(views, 1)
        *body, classifier = self.children()
        for layer in body:
            x = layer(x)
        return Output(classifier(x), x.flatten(1))


def _lenet(shape: Shape, options: ModelOptions) -> Network:
    dropout = options.dropout or 0.0
    return Stack(
        lenet(shape.classes, sum(shape.channels), shape.size, options.width, dropout), "fc5"
    )


def _quick_cnn(shape: Shape, options: ModelOptions) -> Network:
    return Stack(quick_cnn(shape.classes, sum(shape.channels), shape.size), "ip1")


def _nin(layout: str, shape: Shape, options: ModelOptions) -> Network:
    return Stack(network_in_network(shape.classes, sum(shape.channels), layout), "conv9")


def _deep(build: Callable[..., nn.Sequential], shape: Shape, options: ModelOptions) -> Network:
    dropouts = {"dropout": options.dropout or 0.0, "block_dropout": options.block_dropout}
    return Stack(build(shape.classes, sum(shape.channels), **dropouts), "fc")


def _convnet(
    height: Literal["low", "middle", "high"], shape: Shape, options: ModelOptions
) -> Network:
    return ConvNet(*shape, height, options.dropout or 0.0)


PAPER_NETWORKS: dict[str, Callable[[Shape, ModelOptions], Network]] = {
    "lenet": _lenet,
    "quick-cnn": _quick_cnn,
    "nin-cifar10": partial(_nin, "cifar10"),
    "nin-cifar100": partial(_nin, "cifar100"),
    "nin-mnist": partial(_nin, "mnist"),
    "nin-svhn": partial(_nin, "svhn"),
    "resnet68": partial(_deep, preact_resnet),
    "wrn-28-10": partial(_deep, partial(preact_resnet, blocks=4, widen=10)),
    "densenet-bc": partial(_deep, densenet_bc),
    "convnet-low": partial(_convnet, "low"),
    "convnet-middle": partial(_convnet, "middle"),
    "convnet": partial(_convnet, "high"),
}

CONCAT_BACKBONES = {
    "concat-resnet50": "resnet50",
    "concat-resnet101": "resnet101",
    "concat-wrn-50-2": "wide_resnet50_2",
    "concat-resnext101": "resnext101_64x4d",
    "mvfusionnet": "resnet101",
}
"""Names for a `ConcatNet`, and the timm backbone that each gives its views."""
