"""The fitted but untrained steps from a view's raw batch to its features."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from viewfuse.models.backbones import output_width
from viewfuse.models.scaling import Standardize


class FrozenEncoder(nn.Module):
    """A pretrained encoder of any modality, applied to each item along the leading dimensions.

    `example` is a batch of items. An all-zero item is a missing one, and gives NaN.
    """

    def __init__(self, backbone: nn.Module, example: Tensor) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False).eval()
        self.item_ndim, self.width = example.ndim - 1, output_width(backbone, example)

    def forward(self, items: Tensor) -> Tensor:
        features = self.backbone(items.flatten(0, -self.item_ndim - 1)).float()
        present = items.abs().amax(tuple(range(-self.item_ndim, 0))) > 0
        return torch.where(present[..., None], features.unflatten(0, present.shape), torch.nan)


class Preprocessor(nn.Module):
    """Three steps, each of which is fitted if it has a `fit` method. None of them sees a label.

    Corruptions apply after `scale`. `encode` may be slow, and its output is then cached.
    """

    def __init__(
        self, scale: nn.Module, encode: nn.Module | None = None, finish: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.scale = scale
        self.encode = nn.Identity() if encode is None else encode
        self.finish = nn.Identity() if finish is None else finish

    @classmethod
    def frozen(cls, scale: nn.Module, backbone: nn.Module, example: Tensor) -> Self:
        """Features from a pretrained `backbone`, standardised."""
        encoder = FrozenEncoder(backbone, example)
        return cls(scale, encoder, Standardize(encoder.width))

    def forward(self, batch: Tensor) -> Tensor:
        return self.finish(self.encode(self.scale(batch)))

    def in_bfloat16(self) -> Preprocessor:
        """A copy whose encoder has cast its weights, if it can. That is faster than autocast."""
        if not any(hasattr(module, "cast_to_bfloat16") for module in self.encode.modules()):
            return self
        encode = copy.deepcopy(self.encode)
        for module in encode.modules():
            getattr(module, "cast_to_bfloat16", lambda: None)()
        return Preprocessor(self.scale, encode, self.finish)
