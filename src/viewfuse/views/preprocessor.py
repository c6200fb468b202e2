"""The fitted but untrained steps from a view's raw batch to its features."""

from typing import Self

from torch import Tensor, nn

from viewfuse.models.scaling import Standardize
from viewfuse.views.frozen import FrozenEncoder


def _or_identity(step: nn.Module | None) -> nn.Module:
    return nn.Identity() if step is None else step


class Preprocessor(nn.Module):
    """`scale`, `repair`, `encode` and `finish`, in that order. Each is fitted if it has a `fit`
    method. Only `repair` sees labels, so that it never removes what marks a class.

    Corruptions apply after `scale`. `repair` undoes those that training samples do not have.
    `encode` may be slow, and a job then runs it once for each sample.
    """

    def __init__(
        self,
        scale: nn.Module,
        encode: nn.Module | None = None,
        finish: nn.Module | None = None,
        repair: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.scale, self.repair = scale, _or_identity(repair)
        self.encode, self.finish = _or_identity(encode), _or_identity(finish)

    @classmethod
    def frozen(
        cls, scale: nn.Module, backbone: nn.Module, example: Tensor, repair: nn.Module | None = None
    ) -> Self:
        """Features from a pretrained `backbone`, standardised."""
        encoder = FrozenEncoder(backbone, example)
        return cls(scale, encoder, Standardize(encoder.width), repair)

    def forward(self, batch: Tensor) -> Tensor:
        return self.finish(self.encode(self.repair(self.scale(batch))))
