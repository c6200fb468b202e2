"""The networks by the names that `--model` takes, each with its own defaults."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from viewfuse.learners.context import Encoders
from viewfuse.models.backbones import Weights, output_width
from viewfuse.models.classic import lenet, network_in_network, quick_cnn
from viewfuse.models.concat import ConcatNet
from viewfuse.models.convnet import ConvNet
from viewfuse.models.fusion import FusionNet, Trunk
from viewfuse.models.network import Network, NetworkOptions, SequentialNetwork
from viewfuse.models.residual import densenet_bc, preact_resnet
from viewfuse.models.within_class import WithinClassWhitening
from viewfuse.settings import Settings
from viewfuse.views import View

MAX_WHITENED_WIDTH = 20_000  # beyond this, fitting the whitening would take longer than training


class Inputs(NamedTuple):
    """What a network is built for. `examples` holds a batch of each view's features."""

    views: list[View]
    examples: list[Tensor]
    classes: int
    encoders: Encoders
    weights: Weights

    @property
    def channels(self) -> list[int]:
        return [example.shape[1] for example in self.examples]

    @property
    def size(self) -> int:
        return self.examples[0].shape[-1]


@dataclass(frozen=True)
class Architecture:
    build: Callable[[Inputs, NetworkOptions], Network]
    backbone: str | None = None
    """For image views: "auto", a timm name, or None if the network reads the pixels itself."""
    defaults: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """Defaults that hold only where the user has set no image size."""


def _trunk(view: View, example: Tensor, inputs: Inputs) -> Trunk:
    encoder: nn.Module | None
    if view.name in inputs.encoders:
        encoder = copy.deepcopy(inputs.encoders[view.name]).cpu()
    elif (encoder := view.trainable_encoder(inputs.weights)) is None:
        width = example.shape[-1]
        whitens = width <= MAX_WHITENED_WIDTH and not view.keeps_distances
        first = WithinClassWhitening(width) if whitens else nn.Identity()
        return Trunk(first, width, view.has_slots)
    items = example[:, 0] if view.has_slots else example
    return Trunk(encoder, output_width(encoder, items), view.has_slots)


def _on_trunks(network: Callable[..., Network], inputs: Inputs, options: NetworkOptions) -> Network:
    trunks = [_trunk(*pair, inputs) for pair in zip(inputs.views, inputs.examples, strict=True)]
    return network(trunks, inputs.classes, options)


def _lenet(inputs: Inputs, options: NetworkOptions) -> Network:
    channels = sum(inputs.channels)
    layers = lenet(inputs.classes, channels, inputs.size, options.width, options.dropout)
    return SequentialNetwork(layers, "fc5")


def _quick_cnn(inputs: Inputs, options: NetworkOptions) -> Network:
    return SequentialNetwork(quick_cnn(inputs.classes, sum(inputs.channels), inputs.size), "ip1")


def _nin(layout: str, inputs: Inputs, options: NetworkOptions) -> Network:
    layers = network_in_network(inputs.classes, sum(inputs.channels), layout)
    return SequentialNetwork(layers, "conv9")


def _deep(build: Callable[..., nn.Sequential], inputs: Inputs, options: NetworkOptions) -> Network:
    dropouts = {"dropout": options.dropout, "block_dropout": options.block_dropout}
    return SequentialNetwork(build(inputs.classes, sum(inputs.channels), **dropouts), "fc")


def _convnet(
    at: Literal["low", "middle", "high"], inputs: Inputs, options: NetworkOptions
) -> Network:
    return ConvNet(inputs.classes, inputs.channels, inputs.size, at, options.dropout)


_PIXELS = {
    "depth.relief": False,
    "images.augment": "shift",
    "model.dropout": 0.0,
    "train.batch_size": 128,
    "train.learning_rate": 4e-3,
    "train.refit": False,
}
_NO_BATCH_NORM = _PIXELS | {"train.learning_rate": 5e-4}
_wide_resnet = partial(preact_resnet, blocks=4, widen=10)
_convnets = partial(Architecture, defaults=_PIXELS, sizes={"images.size": 150, "images.crop": 143})
_concat = partial(Architecture, partial(_on_trunks, ConcatNet), defaults={"model.finetune": True})

ARCHITECTURES = {
    "fusion": Architecture(partial(_on_trunks, FusionNet), "auto"),
    "lenet": Architecture(_lenet, None, _PIXELS),
    "quick-cnn": Architecture(_quick_cnn, None, _NO_BATCH_NORM | {"images.preprocess": "mean"}),
    **{
        f"nin-{layout}": Architecture(partial(_nin, layout), None, _NO_BATCH_NORM)
        for layout in ("cifar10", "cifar100", "mnist", "svhn")
    },
    "resnet68": Architecture(partial(_deep, preact_resnet), None, _PIXELS),
    "wrn-28-10": Architecture(partial(_deep, _wide_resnet), None, _PIXELS),
    "densenet-bc": Architecture(partial(_deep, densenet_bc), None, _PIXELS),
    "convnet-low": _convnets(partial(_convnet, "low")),
    "convnet-middle": _convnets(partial(_convnet, "middle")),
    "convnet": _convnets(partial(_convnet, "high")),
    "concat-resnet50": _concat("resnet50"),
    "concat-resnet101": _concat("resnet101"),
    "concat-wrn-50-2": _concat("wide_resnet50_2"),
    "concat-resnext101": _concat("resnext101_64x4d"),
    "mvfusionnet": _concat("resnet101"),
}


def architecture_for(model_name: str) -> Architecture:
    """Any other name is that of a backbone for the fusion network."""
    return ARCHITECTURES.get(model_name) or replace(ARCHITECTURES["fusion"], backbone=model_name)


def network_options(settings: Settings) -> NetworkOptions:
    return NetworkOptions(**settings.model.model_dump(include=set(NetworkOptions.model_fields)))
