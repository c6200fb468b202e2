"""What the training loop asks of a network."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.settings import Section


class Output(NamedTuple):
    logits: Tensor
    """(batch, classes)."""
    features: Tensor
    """(batch, width): what the classifier reads."""
    branches: Tensor | None = None
    """(branches, batch, classes): trained in place of `logits`, which is then their mean."""
    view_logits: Tensor | None = None
    """(views, batch, classes): each view's prediction alone."""


class NetworkOptions(Section):
    """What decides a network's layers. A run saves these, so they are part of its format."""

    width: int = 256
    dropout: float = 0.0
    block_dropout: float = 0.0
    pooling: Literal["ring", "max"] = "ring"
    view_heads: bool = True


class Network(nn.Module):
    """Maps one standardised tensor per view to an `Output`. An all-zero view is a missing one."""

    fusion_layer: str
    """Where CorrReg, CCA and L2 go unless told otherwise."""
    fusion_widths: tuple[int, ...] | None = None
    classifier_layer: str
    """Min-Max reads this layer's output, or with `lam` its input, unless told otherwise."""

    def forward(self, views: list[Tensor]) -> Output:
        raise NotImplementedError


class SequentialNetwork(Network):
    """An `nn.Sequential` under its own layers' names. Several views are stacked as channels."""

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


class ByteDropout(nn.Module):
    """Dropout from one random byte per value, which a CPU draws several times faster."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped = min(round(256 * share), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return x
        if not x.is_cpu:  # MPS cannot draw whole words, and no accelerator needs to
            return F.dropout(x, self.dropped / 256)
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view(x.shape)
        return x * draws.ge_(self.dropped).to(x.dtype).mul_(256 / (256 - self.dropped))


def activation(width: int) -> nn.Sequential:
    # Layer norm, since corrupted samples would distort a batch's statistics.
    return nn.Sequential(nn.LayerNorm(width), nn.GELU())
