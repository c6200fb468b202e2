"""A pretrained encoder of any modality, which meets each item only once."""

import hashlib
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from viewfuse import cache
from viewfuse.models.backbones import output_width
from viewfuse.runtime import in_halves_if_needed, is_exporting


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data


class FrozenEncoder(nn.Module):
    """It is applied to each item along the leading dimensions. `example` is a batch of items. An
    all-zero item is a missing one, and gives NaN.

    Features are cached under a digest of the backbone and of the item as the backbone gets it. So
    they are never stale, and serve any job, file name or split.
    """

    def __init__(self, backbone: nn.Module, example: Tensor) -> None:
        super().__init__()
        self.backbone, self.item_ndim = backbone.requires_grad_(False).eval(), example.ndim - 1
        self.width: int = getattr(backbone, "width", 0) or output_width(backbone, example)

    @cached_property
    def _identity(self) -> bytes:
        """It is taken at the first use, when any saved weights have been loaded."""
        described = hashlib.sha256(repr(self.backbone).encode())
        for _, tensor in sorted(self.backbone.state_dict().items()):
            described.update(_bytes_of(tensor))
        return described.digest()

    def _key(self, item: Tensor) -> str:
        key = hashlib.sha256(self._identity + repr(item.shape).encode())
        key.update(_bytes_of(item))
        return key.hexdigest()[:32]

    def _recall_or_encode(self, items: Tensor, present: list[bool]) -> Tensor:
        pairs = zip(items.contiguous().cpu(), present, strict=True)
        keys = [self._key(item) if is_present else "" for item, is_present in pairs]
        known = cache.recall(keys) | {"": np.zeros(self.width, np.float32).tobytes()}
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            features = in_halves_if_needed(self.backbone, items[list(new.values())])
            encoded = dict(zip(new, map(bytes, map(_bytes_of, features.float())), strict=True))
            cache.store(encoded)
            known |= encoded
        joined = bytearray().join(known[key] for key in keys)
        return torch.frombuffer(joined, dtype=torch.float32).view(len(keys), -1).to(items.device)

    def items_in(self, batch: Tensor) -> Tensor:
        return batch.flatten(0, -self.item_ndim - 1)

    def forward(self, items: Tensor) -> Tensor:
        flat = self.items_in(items)
        present = items.abs().amax(tuple(range(-self.item_ndim, 0))) > 0
        if is_exporting():
            features = self.backbone(flat).float()
        else:
            features = self._recall_or_encode(flat, present.flatten().tolist())
        return torch.where(
            present[..., None], features.reshape(*present.shape, self.width), torch.nan
        )
