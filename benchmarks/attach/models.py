"""The benchmark's models. Each maps its views to logits, and takes a dropout rate."""

import timm
import torch
from timm.models import VisionTransformer
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

from viewfuse.models import classic


def quick_cnn(classes: int, dropout: float, size: int = 32) -> nn.Module:
    model = classic.quick_cnn(classes, size=size)
    model.flatten = nn.Sequential(nn.Flatten(), nn.Dropout(dropout))
    return model


def small_resnet(classes: int, dropout: float) -> nn.Module:
    def stage(inputs: int, outputs: int) -> nn.Module:
        shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs))
        return BasicBlock(inputs, outputs, stride=2, downsample=shortcut)

    return nn.Sequential(
        nn.Conv2d(3, 32, 4, 2, 1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        BasicBlock(32, 32),
        stage(32, 64),
        stage(64, 128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(128, classes),
    )


def small_transformer(classes: int, dropout: float) -> nn.Module:
    return VisionTransformer(
        img_size=16,
        patch_size=4,
        num_classes=classes,
        embed_dim=64,
        depth=3,
        num_heads=2,
        mlp_ratio=2,
        proj_drop_rate=dropout,
    )


def pretrained_resnet(classes: int, dropout: float) -> nn.Module:
    return timm.create_model("resnet18.a1_in1k", True, num_classes=classes, drop_rate=dropout)


def _hidden_layer(inputs: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout))


class Perceptron(nn.Module):
    """Two hidden layers on the concatenated views."""

    def __init__(self, inputs: int, classes: int, dropout: float, width: int = 256) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            _hidden_layer(inputs, width, dropout), _hidden_layer(width, width, dropout)
        )
        self.classifier = nn.Linear(width, classes)

    def forward(self, *views: Tensor) -> Tensor:
        return self.classifier(self.hidden(torch.cat([view.flatten(1) for view in views], 1)))


def linear_model(inputs: int, classes: int, dropout: float) -> nn.Module:
    model = Perceptron(inputs, classes, dropout, width=inputs)
    model.hidden = nn.Dropout(dropout)
    return model


def _stream(shape: torch.Size, width: int, dropout: float) -> nn.Module:
    if len(shape) == 1:
        return _hidden_layer(shape[0], width, dropout)
    channels, side, _ = shape
    return nn.Sequential(
        nn.Conv2d(channels, 16, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        _hidden_layer(32 * (side // 4) ** 2, width, dropout),
    )


class TwoStreams(nn.Module):
    """An encoder for each of two views, then a fusion layer and a classifier."""

    def __init__(
        self, shapes: list[torch.Size], classes: int, dropout: float, width: int = 128
    ) -> None:
        super().__init__()
        self.streams = nn.ModuleList(_stream(shape, width, dropout) for shape in shapes)
        self.fusion = nn.Linear(2 * width, width)
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        self.classifier = nn.Linear(width, classes)

    def forward(self, *views: Tensor) -> Tensor:
        encoded = [stream(view) for stream, view in zip(self.streams, views, strict=True)]
        return self.classifier(self.activation(self.fusion(torch.cat(encoded, 1))))
