"""What the training loop asks of a network."""

from typing import NamedTuple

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
    """Min-Max reads this layer's input unless told otherwise."""

    def forward(self, views: list[Tensor]) -> Output:
        raise NotImplementedError


def dense(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), *activation(outputs, dropout))


def activation(width: int, dropout: float) -> nn.Sequential:
    # Layer norm, since damaged samples distort a batch's statistics and so everyone else's output.
    return nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Dropout(dropout))
