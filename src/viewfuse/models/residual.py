"""The CorrReg paper's deep CIFAR networks, which timm and torchvision have only for ImageNet.

`dropout` precedes the classifier (scheme 1); `block_dropout` each block's second convolution.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn


def _activate(width: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(True))


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return conv


def _classify(body: list[nn.Module], width: int, classes: int, dropout: float) -> nn.Sequential:
    pool = nn.Sequential(_activate(width), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(
        OrderedDict(
            body=nn.Sequential(*body),
            pool=pool,
            dropout=nn.Dropout(dropout),
            fc=nn.Linear(width, classes),
        )
    )


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.activate = _activate(inputs)
        self.branch = nn.Sequential(
            _conv(inputs, outputs, 3, stride),
            _activate(outputs),
            nn.Dropout(dropout),
            _conv(outputs, outputs),
        )
        self.project = _conv(inputs, outputs, 1, stride) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.activate(x)
        return self.branch(active) + (x if self.project is None else self.project(active))


def preact_resnet(
    classes: int = 10,
    channels: int = 3,
    blocks: int = 11,
    widen: int = 1,
    dropout: float = 0.0,
    block_dropout: float = 0.0,
) -> nn.Sequential:
    """ResNet-68 by default; `blocks=4, widen=10` is WRN-28-10."""
    body: list[nn.Module] = [_conv(channels, 16)]
    width = 16
    for stage in range(3):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            body.append(_ResidualBlock(width, 16 * widen << stage, stride, block_dropout))
            width = 16 * widen << stage
    return _classify(body, width, classes, dropout)


class _DenseLayer(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return torch.cat([input, super().forward(input)], 1)


def densenet_bc(
    classes: int = 10,
    channels: int = 3,
    depth: int = 190,
    growth: int = 40,
    dropout: float = 0.0,
    block_dropout: float = 0.0,
) -> nn.Sequential:
    width = 2 * growth
    body: list[nn.Module] = [_conv(channels, width)]
    for stage in range(3):
        if stage:
            body += [_activate(width), _conv(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
        for _ in range((depth - 4) // 6):
            narrow = [_activate(width), _conv(width, 4 * growth, 1), _activate(4 * growth)]
            body.append(_DenseLayer(*narrow, nn.Dropout(block_dropout), _conv(4 * growth, growth)))
            width += growth
    return _classify(body, width, classes, dropout)
