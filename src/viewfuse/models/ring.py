"""Fuse a ring of views of one object, as in the CorrReg paper's MvFusionNet."""

import torch
from torch import Tensor, nn


def close_ring(present: Tensor) -> tuple[Tensor, Tensor]:
    """For (batch, slots) presence, each slot's pair of neighbouring present slots.

    An absent slot repeats the next present slot's pair, which a maximum ignores. A lone view
    pairs with itself.
    """
    slots = present.shape[1]
    slot = torch.arange(slots, device=present.device)
    ahead = slot - slot[:, None]
    ahead = torch.where(ahead < 0, ahead + slots, ahead)
    first = torch.where(present[:, None], ahead, slots).argmin(2)
    return first, first.roll(-1, 1).gather(1, first)


class RingEncoder(nn.Module):
    """(batch, slots, ...) -> (batch, width), from any subset of the slots.

    With `pairs`, neighbours pass through one shared fusion layer before the maximum. Without, the
    maximum comes first, as in MVCNN.
    """

    def __init__(
        self, trunk: nn.Module, inputs: int, width: int, activation: nn.Module, pairs: bool
    ) -> None:
        super().__init__()
        self.trunk, self.pairs, self.activation = trunk, pairs, activation
        self.fusion = nn.Linear(2 * inputs if pairs else inputs, width)

    def forward(self, ring: Tensor) -> Tensor:
        batch, slots = ring.shape[:2]
        first, second = close_ring(ring.flatten(2).abs().amax(2) > 0)
        features = self.trunk(ring.flatten(0, 1))
        start = torch.arange(batch, device=ring.device)[:, None] * slots
        if not self.pairs:
            return self.activation(self.fusion(features[first + start].amax(1)))
        neighbours = (torch.stack([first, second], 2) + start[..., None]).flatten()
        paired = features.index_select(0, neighbours).view(batch * slots, -1)
        return self.activation(self.fusion(paired)).view(batch, slots, -1).amax(1)
