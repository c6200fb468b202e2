"""The default network: a gate weighs each view by how reliable it looks, then fused."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from viewfuse.models.network import ByteDropout, Network, NetworkOptions, Output, activation
from viewfuse.models.ring import RingEncoder

ABSENT_BELOW = 1e-4  # a view held at its training mean says no more than a missing one


class Trunk(NamedTuple):
    """A view's first stage, the width of its output, and whether it runs on each slot of a ring."""

    module: nn.Module
    width: int
    ring: bool = False


class PerViewLinear(nn.Module):
    """A separate linear layer for each view, as one product over (views, batch, inputs)."""

    def __init__(self, views: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(views, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(views, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Reliability(nn.Module):
    """Each view's weight for each sample, from its energy, confidence and agreement."""

    def __init__(self, views: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            PerViewLinear(views, 6, 32), nn.GELU(), PerViewLinear(views, 32, 1)
        )

    def forward(self, energy: Tensor, logits: Tensor, present: Tensor) -> Tensor:
        log_alone = logits.detach().to(energy.dtype).log_softmax(2) * present[..., None]
        log_others = (log_alone.sum(0) - log_alone).log_softmax(2)
        alone, others = log_alone.exp(), log_others.exp()
        signals = [
            energy,
            energy.mean(0).expand_as(energy),
            (alone * log_alone).sum(2),  # minus the entropy
            (others * log_others).sum(2),
            ((alone * others).sum(2) * logits.shape[2] + 0.01).log(),  # agreement over chance
            (present.sum(0) - present) / len(present),
        ]
        return present * torch.sigmoid(self.gate(torch.stack(signals, 2))[..., 0] + 2)


class FusionNet(Network):
    """Encodes each view, fuses them in one linear layer, and classifies.

    With `view_heads`, each view also predicts alone. Those logits set the views' weights, and
    their weighted sum is averaged with the fused logits.
    """

    def __init__(self, trunks: list[Trunk], classes: int, options: NetworkOptions) -> None:
        super().__init__()
        views, width, dropout = len(trunks), options.width, options.dropout
        pairs = options.pooling == "ring"
        self.encoders = nn.ModuleList(
            RingEncoder(trunk.module, trunk.width, width, activation(width), pairs)
            if trunk.ring
            else nn.Sequential(trunk.module, nn.Linear(trunk.width, width), activation(width))
            for trunk in trunks
        )
        self.heads = PerViewLinear(views, width, classes) if options.view_heads else None
        self.reliability = Reliability(views) if options.view_heads and views > 1 else None
        self.fusion = nn.Linear(views * width, width)
        self.activation, self.dropout = activation(width), ByteDropout(dropout)
        self.classifier = nn.Linear(width, classes)
        self.classifier_layer = "classifier"
        self.fusion_layer = "encoders.0.fusion" if views == 1 and trunks[0].ring else "fusion"
        self.fusion_widths = (width,) * views if views > 1 else None

    def forward(self, views: list[Tensor]) -> Output:
        hidden = torch.stack([encode(x) for encode, x in zip(self.encoders, views, strict=True)])
        hidden = self.dropout(hidden)
        power = torch.stack([x.square().mean(list(range(1, x.ndim))) for x in views])
        weights = (power > ABSENT_BELOW**2).to(power.dtype)
        view_logits = None if self.heads is None else self.heads(hidden)
        if self.reliability is not None:
            weights = self.reliability((power + 0.01).log(), view_logits, weights)
        weighted = hidden * weights[..., None].to(hidden.dtype)
        features = self.dropout(self.activation(self.fusion(weighted.transpose(0, 1).flatten(1))))
        fused = self.classifier(features)
        if view_logits is None:
            return Output(fused, features)
        votes = (view_logits * weights[..., None]).sum(0) / math.sqrt(len(views))
        return Output((fused + votes) / 2, features, torch.stack([fused, votes]), view_logits)
