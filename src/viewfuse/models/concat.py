"""The CorrReg paper's networks on large backbones: plain, RGB-Depth ResNet and MvFusionNet."""

import torch
from torch import Tensor, nn

from viewfuse.models.fusion import Trunk
from viewfuse.models.network import Network, NetworkOptions, Output
from viewfuse.models.ring import RingEncoder


def _normalised_relu(width: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm1d(width), nn.ReLU())


class ConcatNet(Network):
    """The views' joined features, dropout, a fusion layer if there are several, a classifier."""

    def __init__(self, trunks: list[Trunk], classes: int, options: NetworkOptions) -> None:
        super().__init__()
        pairs = options.pooling == "ring"
        self.encoders = nn.ModuleList(
            RingEncoder(module, width, width, _normalised_relu(width), pairs) if ring else module
            for module, width, ring in trunks
        )
        widths = tuple(trunk.width for trunk in trunks)
        self.dropout = nn.Dropout(options.dropout)
        self.fusion = nn.Sequential()
        self.classifier = nn.Linear(max(widths), classes)
        self.classifier_layer = "classifier"
        self.fusion_layer = "encoders.0.fusion" if trunks[0].ring else "classifier"
        if len(trunks) > 1:
            self.fusion.extend([nn.Linear(sum(widths), max(widths)), _normalised_relu(max(widths))])
            self.fusion_layer, self.fusion_widths = "fusion.0", widths

    def forward(self, views: list[Tensor]) -> Output:
        joined = torch.cat([encode(x) for encode, x in zip(self.encoders, views, strict=True)], 1)
        features = self.fusion(self.dropout(joined))
        return Output(self.classifier(features), features)
