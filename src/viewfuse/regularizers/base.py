"""What every regularizer shares: its weight, what it reads, and safe arithmetic."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Term(NamedTuple):
    """A weighted penalty, and figures worth logging beside it."""

    value: Tensor
    stats: dict[str, Tensor]


@dataclass(frozen=True)
class Regularizer:
    """`lam` weighs the paper's formula. Without it, `strength` sets the default form's pull."""

    lam: float | None = None
    strength: float = 1.0

    def __post_init__(self) -> None:
        for name, weight in (("lam", self.lam), ("strength", self.strength)):
            if weight is not None and not (math.isfinite(weight) and weight >= 0):
                raise ValueError(f"{name} must be a finite number, zero or more; got {weight}")
        if self.lam is not None and self.strength != 1:
            raise ValueError("give lam (the paper's formula) or strength (the default), not both")

    def term(self, tensor: Tensor, labels: Tensor | None) -> Term:
        """The penalty for one call of the layer."""
        raise NotImplementedError


@dataclass(frozen=True)
class ViewRegularizer(Regularizer):
    """Reads a layer's per-view contributions, shaped (views, batch, *outputs).

    `views` gives the widths of the input's consecutive blocks; the default is two halves.
    Several `partitions` are random equal splits, drawn once and averaged.
    """

    views: Sequence[int] | None = None
    partitions: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partitions < 1:
            raise ValueError(f"partitions must be at least 1; got {self.partitions}")
        if self.views is None:
            return
        if isinstance(self.views, int) or len(self.views) < 2 or min(self.views) < 1:
            raise ValueError(f"views needs two or more widths, as in (64, 32); got {self.views}")
        if self.partitions > 1:
            raise ValueError("give views (a fixed split) or partitions (random ones), not both")
        object.__setattr__(self, "views", tuple(self.views))


def full_precision(tensor: Tensor) -> AbstractContextManager[object]:
    """Turn autocast off, which would otherwise narrow every matrix product again."""
    kind = tensor.device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        return torch.autocast(kind, enabled=False)
    return nullcontext()


def widen(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def rounding_share(tensor: Tensor) -> float:
    """A variance under this share of the squared values is rounding error, not signal."""
    return (30 * torch.finfo(tensor.dtype).eps) ** 2


def each_and_rest(parts: Tensor) -> tuple[Tensor, Tensor]:
    """Pair each view with the sum of the others. Two views make one pair."""
    if len(parts) == 2:
        return parts[:1], parts[1:]
    return parts, parts.sum(0) - parts
