"""Pictures of one object taken in turn round it."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from viewfuse.config import Config, TrainOptions
from viewfuse.models.fusion import Trunk
from viewfuse.views.augment import Warp
from viewfuse.views.column import Column
from viewfuse.views.imagefile import longer_side, read_picture
from viewfuse.views.pictures import Bytes, Pictures


def _slots(column: Column) -> int:
    return max((len(item) for item in column.values if item is not None), default=1)


class Ring(Pictures):
    kind: ClassVar[str] = "ring"
    slots: int

    @classmethod
    def _own_settings(cls, column: Column, config: Config) -> dict[str, Any]:
        return {"slots": _slots(column)}

    @classmethod
    def native_size(cls, item: Any) -> int:
        return longer_side(item[0])

    def decode(self, item: Any) -> Bytes:
        return np.stack([read_picture(one, self.size, self.channels, self.resize) for one in item])

    def _shape(self, column: Column | None = None) -> tuple[int, ...]:
        pictured = column is not None and column.kind == Ring.kind
        return (_slots(column) if column and pictured else self.slots, *super()._shape())

    def describe(self, column: Column, config: Config) -> str:
        short = sum(item is not None and len(item) < self.slots for item in column.values)
        gaps = f"; {short} rings have fewer" if short else ""
        return f"rings of {self.slots} {super().describe(column, config)}{gaps}"

    def trunk(self, example: Tensor, config: Config, fresh: bool, own: nn.Module | None) -> Trunk:
        return super().trunk(example, config, fresh, own)._replace(ring=True)

    def augment(self, batch: Tensor, warp: Warp | None) -> Tensor:
        if not self.frozen:
            each = super().augment(batch.flatten(0, 1), warp and warp.repeat(batch.shape[1]))
            batch = each.unflatten(0, batch.shape[:2])
            if warp is not None and self.augmentation != "none":
                # In a mirror, the camera goes round the other way.
                batch = torch.where(warp.flipped.view(-1, 1, 1, 1, 1), batch.flip(1), batch)
        return batch

    def spoil(self, batch: Tensor, options: TrainOptions) -> Tensor:
        """Drop slots from some samples' rings, so that any subset of views will do."""
        count, slots = batch.shape[:2]
        draws = torch.rand(count, slots, device=batch.device) * batch.flatten(2).any(2)
        level, chance = torch.rand(2, count, 1, device=batch.device)
        kept = draws >= level * draws.amax(1, keepdim=True) * (chance < 2 * options.view_dropout)
        return super().spoil(batch, options) * kept.view(count, slots, *[1] * (batch.ndim - 2))
