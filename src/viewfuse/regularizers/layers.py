"""The CorrReg paper's layers, for people who write their own model."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from viewfuse.regularizers.attachment import NEVER_RAN
from viewfuse.regularizers.corrreg import CorrReg
from viewfuse.regularizers.recorder import Pass, Recorder
from viewfuse.regularizers.split import Layer, Split
from viewfuse.regularizers.taps import run_split


class _CorrRegLayer(nn.Module):
    def __init__(
        self,
        *args: Any,
        lam: float | None = None,
        strength: float = 1.0,
        views: Sequence[int] | None = None,
        partitions: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.regularizer = CorrReg(lam, strength, views, partitions)
        self._split = Split(cast(Layer, self), views, partitions)
        self._recorder = Recorder(Pass())

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return super().forward(input)
        return run_split(cast(Layer, self), input, self._split, self._recorder)

    def penalty(self) -> Tensor:
        """The mean penalty of the calls since the last `penalty` or backward pass."""
        if not torch.is_grad_enabled():
            return torch.zeros((), device=cast(Tensor, self.weight).device)
        calls = self._recorder.read()
        if not calls:
            raise RuntimeError(NEVER_RAN.format(name=f"this {type(self).__name__}"))
        return torch.stack([self.regularizer.term(parts).value for parts in calls]).mean()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self.regularizer}"


class CorrRegLinear(_CorrRegLayer, nn.Linear):
    """`nn.Linear` with CorrReg built in. Add `layer.penalty()` to the loss.

    It takes the stock layer's parameters, and those of `CorrReg` as keywords.

    Examples
    --------
    >>> import viewfuse as vf
    >>> layer = vf.CorrRegLinear(20, 8, views=(12, 8))
    >>> features = layer(torch.randn(16, 20))
    >>> layer.penalty().shape
    torch.Size([])
    """


class CorrRegConv2d(_CorrRegLayer, nn.Conv2d):
    """`nn.Conv2d` with CorrReg built in. Add `layer.penalty()` to the loss.

    It takes the stock layer's parameters, and those of `CorrReg` as keywords.

    Examples
    --------
    >>> import viewfuse as vf
    >>> layer = vf.CorrRegConv2d(6, 4, kernel_size=3)
    >>> features = layer(torch.randn(16, 6, 8, 8))
    >>> layer.penalty().shape
    torch.Size([])
    """
