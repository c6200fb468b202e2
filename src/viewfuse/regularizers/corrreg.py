"""CorrReg: Jia, Lin, Tan and Tao, "Deep Multi-View Learning using Neuron-Wise
Correlation-Maximizing Regularizers", equations 3 and 4."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from viewfuse.regularizers.base import Term, ViewRegularizer, each_and_rest, rounding_share, widen

EPS = 1e-4
DEFAULT_WEIGHT = 0.1


class _Correlation(torch.autograd.Function):
    """(views, batch, outputs) -> (pairs, outputs).

    Written by hand because autograd's version makes three times as many passes over memory.
    """

    @staticmethod
    def forward(ctx: Any, parts: Tensor, eps: float, relative: bool) -> Tensor:
        rows = max(parts.shape[1], 1)
        parts = widen(parts)
        mean = parts.sum(1, keepdim=True).div_(rows)
        a, b = each_and_rest(parts - mean)
        product = a * b
        ab = product.sum(1, keepdim=True)
        aa = _square_into(product, a).sum(1, keepdim=True)
        bb = _square_into(product, b).sum(1, keepdim=True)
        if relative:
            typical_aa, typical_bb = aa.mean(2, keepdim=True), bb.mean(2, keepdim=True)
            scale = torch.addcmul(typical_aa * typical_bb * eps, aa, bb).rsqrt_()
            energy = torch.add(aa + bb, mean.square_().sum(0), alpha=rows)
            varies = torch.minimum(aa, bb) > energy.mul_(rounding_share(parts))
            scale = torch.where(varies, scale, 0)
        else:
            scale = (aa * bb).add_(eps).rsqrt_()
        ctx.save_for_backward(a, b, aa, bb, ab, scale)
        ctx.shared_eps = eps if relative else 0.0
        return (ab * scale).squeeze(1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        a, b, aa, bb, ab, scale = ctx.saved_tensors
        cross = grad.unsqueeze(1) * scale
        shrink = (ab * scale).mul_(cross).mul_(scale).neg_()
        own = torch.stack([bb, aa])
        if ctx.shared_eps:
            shared = shrink.mean(2, keepdim=True) * own.mean(3, keepdim=True)
            own = torch.add(own * shrink, shared, alpha=ctx.shared_eps)
        else:
            own = own * shrink
        # Both gradients sum to zero over the batch, so centring passes them through unchanged.
        if len(a) == 1:
            result = a * torch.cat([own[0], cross])
            return result.addcmul_(b, torch.cat([cross, own[1]])), None, None
        grad_b = (b * own[1]).addcmul_(a, cross)
        return (a * own[0]).addcmul_(b, cross).sub_(grad_b).add_(grad_b.sum(0)), None, None


def _square_into(scratch: Tensor, values: Tensor) -> Tensor:
    if torch.compiler.is_compiling():
        return values * values
    return torch.mul(values, values, out=scratch)


def correlations(parts: Tensor, eps: float = EPS, relative: bool = False) -> Tensor:
    """Each view's correlation with the sum of the others: (pairs, outputs), in any order."""
    if parts.ndim > 3 and parts.stride(2) == 1:
        parts = parts.movedim(2, -1)  # flatten channels-last maps without a copy
    return _Correlation.apply(parts.flatten(2), eps, relative)


def neuron_correlation(y1: Tensor, y2: Tensor, eps: float = EPS) -> Tensor:
    """Equation 3: the correlation over the batch axis, one value per output element.

    `y1` and `y2` are (batch, *outputs). The result is (*outputs), in float32 or better.
    """
    if y1.shape != y2.shape or y1.ndim == 0:
        raise ValueError(
            f"y1 and y2 need the same (batch, ...) shape; got {tuple(y1.shape)} and "
            f"{tuple(y2.shape)}"
        )
    parts = torch.stack([y1, y2]).reshape(2, len(y1), y1.shape[1:].numel())
    return correlations(parts, eps).reshape(y1.shape[1:])


@dataclass(frozen=True)
class CorrReg(ViewRegularizer):
    """Makes the views' contributions to each output of a linear or convolutional layer agree.

    With `lam`: minus `lam` times the sum of the correlations. Without: minus 0.1 times `strength`
    times their mean, with `eps` relative to the layer's typical variance.
    """

    def term(self, tensor: Tensor, labels: Tensor | None = None) -> Term:
        values = correlations(tensor, relative=self.lam is None)
        weight = DEFAULT_WEIGHT * self.strength if self.lam is None else self.lam * values.shape[1]
        mean = values.mean()
        return Term(mean * -weight, {"correlation": mean})
