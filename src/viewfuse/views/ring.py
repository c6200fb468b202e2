"""Images of one object, taken in turn round it."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Rows, ViewData
from viewfuse.formats.image import longer_side
from viewfuse.settings import Settings, TrainSettings
from viewfuse.views.augmentation import Warp
from viewfuse.views.images import Bytes, Images


def _longest_ring(data: ViewData) -> int:
    return max((len(item) for item in data.values if item is not None), default=1)


class Ring(Images):
    kind: ClassVar[str] = "ring"
    has_slots: ClassVar[bool] = True
    slots: int

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        return isinstance(values, list) and any(isinstance(item, list) for item in values)

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        if isinstance(values, list):  # a lone image is a ring of one
            return [[item] if _is_image_file(item) else item for item in values]
        return super().arrange(name, values)

    @classmethod
    def _kind_fields(cls, data: ViewData, settings: Settings) -> dict[str, Any]:
        return {"slots": _longest_ring(data)}

    @classmethod
    def _brightness_sample(cls, data: ViewData, rows: Rows) -> list[Any]:
        rings = super()._brightness_sample(data, rows)
        return [ring[0] for ring in rings if not isinstance(ring, Path)]

    @classmethod
    def native_size(cls, item: Any) -> int:
        return longer_side(item[0])

    def decode(self, item: Any) -> Bytes:
        return np.stack([Images.decode(self, image) for image in item])

    def _shape(self, data: ViewData | None = None) -> tuple[int, ...]:
        slots = _longest_ring(data) if data and data.kind == Ring.kind else self.slots
        return (slots, *super()._shape())

    def describe(self, data: ViewData, settings: Settings) -> str:
        short = sum(item is not None and len(item) < self.slots for item in data.values)
        note = f"; {short} rings have fewer" if short else ""
        return f"rings of {self.slots} {super().describe(data, settings)}{note}"

    def augment(self, features: Tensor, warp: Warp | None) -> Tensor:
        if self.frozen:
            return features
        images = super().augment(features.flatten(0, 1), warp and warp.repeat(features.shape[1]))
        rings = images.reshape(*features.shape[:2], *images.shape[1:])
        if warp is None or self.augmentation == "none":
            return rings
        # In a mirror, the camera goes round the other way.
        return torch.where(warp.flipped.view(-1, 1, 1, 1, 1), rings.flip(1), rings)

    def corrupt_for_training(self, features: Tensor, settings: TrainSettings) -> Tensor:
        """Drop slots from some samples' rings, so that any subset of views will do."""
        count, slots = features.shape[:2]
        draws = torch.rand(count, slots, device=features.device) * features.flatten(2).any(2)
        level, chance = torch.rand(2, count, 1, device=features.device)
        kept = draws >= level * draws.amax(1, keepdim=True) * (chance < 2 * settings.view_dropout)
        mask = kept.view(count, slots, *[1] * (features.ndim - 2))
        return super().corrupt_for_training(features, settings) * mask


def _is_image_file(item: object) -> bool:
    return isinstance(item, Path) and item.suffix.lower() in Images.suffixes
