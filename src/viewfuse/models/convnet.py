"""The CorrReg paper's RGB, depth and RGB-Depth ConvNets (its Table XIII)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from viewfuse.models.backbones import conv_block
from viewfuse.models.network import Network, Output

# (kernel, filters, stride, whether a pool follows). The pools' places are our inference.
_CONVS = [
    (7, 96, 2, True),
    (5, 96, 1, True),
    (3, 112, 1, False),
    (3, 128, 1, False),
    (3, 128, 1, True),
]
# The fusion layer takes the place of the layer with its kernel: conv2, conv4 or fc6.
_FUSED_AT = {"low": 1, "middle": 3, "high": 5}


class ConvNet(Network):
    """One stream per view up to `height`, and one stream above. One view gives the plain net."""

    def __init__(
        self,
        classes: int = 51,
        channels: Sequence[int] = (3, 3),
        size: int = 143,
        height: Literal["low", "middle", "high"] = "high",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        views, at = len(channels), _FUSED_AT[height]

        def stage(index: int, inputs: int, factor: int = 1) -> list[nn.Module]:
            kernel, filters, stride, pooled = _CONVS[index]
            block = conv_block(inputs, filters * factor, kernel, stride)
            return [*block, nn.MaxPool2d(2, 2, 1)] if pooled else block

        def stream(inputs: int) -> nn.Sequential:
            widths = [inputs, *(conv[1] for conv in _CONVS)]
            return nn.Sequential(*(layer for i in range(at) for layer in stage(i, widths[i])))

        self.streams = nn.ModuleList(map(stream, channels))
        upper: list[nn.Module] = [nn.Dropout(dropout)]
        width = views * _CONVS[at - 1][1]
        for index in range(at, len(_CONVS)):
            factor = views if index == at else 1
            upper += stage(index, width, factor)
            width = _CONVS[index][1] * factor
        side = (size + 1) // 2
        for _ in range(3):
            side = side // 2 + 1
        upper.append(nn.Flatten())
        for inputs, outputs in ((width * side * side, 1024), (1024, 512)):
            upper += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
        self.upper = nn.Sequential(*upper)
        self.classifier = nn.Linear(512, classes)
        self.classifier_layer = "classifier"
        index = 2 if height == "high" else 1
        self.fusion_layer = f"upper.{index}"
        if views > 1:
            self.fusion_widths = (upper[index].get_parameter("weight").shape[1] // views,) * views

    def forward(self, views: list[Tensor]) -> Output:
        streams = [stream(x) for stream, x in zip(self.streams, views, strict=True)]
        features = self.upper(torch.cat(streams, 1))
        return Output(self.classifier(features), features)
