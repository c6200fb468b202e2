"""What the training loop asks of a network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Output(NamedTuple):
    logits: Tensor
    """(batch, classes): the answer."""
    features: Tensor
    """(batch, width): what the classifier reads."""
    branches: Tensor | None = None
    """(branches, batch, classes): trained in place of `logits`, which is then their mean."""
    view_logits: Tensor | None = None
    """(views, batch, classes): each view's own answer."""


class Network(nn.Module):
    """Maps one standardised tensor per view to an `Output`. An all-zero view is a missing one."""

    fusion_layer: str
    """Where CorrReg, CCA and L2 go unless told otherwise."""
    fusion_widths: tuple[int, ...] | None = None
    classifier_layer: str
    """Min-Max reads this layer's output, or with `lam` its input, unless told otherwise."""

    def forward(self, views: list[Tensor]) -> Output:
        raise NotImplementedError


class ByteDropout(nn.Module):
    """Dropout from one random byte per value, which a CPU draws several times faster."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped = min(round(256 * share), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view(x.shape)
        return x * draws.ge_(self.dropped).to(x.dtype).mul_(256 / (256 - self.dropped))


def activation(width: int) -> nn.Sequential:
    # Layer norm, since damaged samples distort a batch's statistics and so everyone else's output.
    return nn.Sequential(nn.LayerNorm(width), nn.GELU())
