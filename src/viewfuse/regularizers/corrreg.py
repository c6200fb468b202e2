"""CorrReg: Jia, Lin, Tan and Tao, "Deep Multi-View Learning using Neuron-Wise
Correlation-Maximizing Regularizers", equations 3 and 4."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from viewfuse.regularizers.base import Term, ViewRegularizer, each_and_rest, rounding_share, widen
from viewfuse.regularizers.cost import disagreement_cost

EPS = 1e-4
CACHED_NUMBERS = 2**17


class _Correlation(torch.autograd.Function):
    """(views, batch, *outputs) -> correlations (pairs, *outputs), and the views' summed variance.

    The variance is a mean over the outputs. Any memory layout is used as it is given.
    Written by hand because autograd's version makes three times as many passes over memory.
    """

    @staticmethod
    def forward(ctx: Any, parts: Tensor, eps: float, relative: bool) -> tuple[Tensor, Tensor]:
        rows = max(parts.shape[1], 1)
        parts = widen(parts)
        mean = parts.sum(1, keepdim=True).div_(rows)
        centred = parts - mean
        a, b = each_and_rest(centred)
        ab, aa, bb = _batch_dot(a, b), _batch_dot(a, a), _batch_dot(b, b)
        if relative:
            scale = torch.addcmul(_typical(aa) * _typical(bb) * eps, aa, bb).rsqrt_()
            energy = torch.add(aa + bb, mean.square_().sum(0), alpha=rows)
            varies = torch.minimum(aa, bb) > energy.mul_(rounding_share(parts))
            scale = torch.where(varies, scale, 0)
        else:
            scale = (aa * bb).add_(eps).rsqrt_()
        ctx.save_for_backward(centred, aa, bb, ab, scale)
        ctx.shared_eps = eps if relative else 0.0
        squares = (aa + bb).sum() if len(a) == 1 else aa.sum()
        return (ab * scale).squeeze(1), squares / (rows * max(aa[0].numel(), 1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_variance: Tensor) -> tuple[Tensor, None, None]:
        centred, aa, bb, ab, scale = ctx.saved_tensors
        a, b = each_and_rest(centred)
        cross = scale * grad.unsqueeze(1)
        shrink = (ab * scale).mul_(cross).mul_(scale).neg_()
        on_a, on_b = bb * shrink, aa * shrink
        if ctx.shared_eps:
            shared = _typical(shrink) * ctx.shared_eps
            on_a, on_b = on_a + shared * _typical(bb), on_b + shared * _typical(aa)
        on_each = grad_variance * (2 / max(centred[0].numel(), 1))
        # All gradients sum to zero over the batch, so centring passes them through unchanged.
        if len(a) == 1:
            result = centred * torch.cat([on_a, on_b]).add_(on_each)
            result[:1].addcmul_(b, cross)
            result[1:].addcmul_(a, cross)
            return result, None, None
        grad_b = (b * on_b).addcmul_(a, cross)
        grad_a = (a * (on_a + on_each)).addcmul_(b, cross)
        return grad_a.sub_(grad_b).add_(grad_b.sum(0)), None, None


def _typical(values: Tensor) -> Tensor:
    return values.mean(list(range(2, values.ndim)), keepdim=True)


def _batch_dot(a: Tensor, b: Tensor) -> Tensor:
    """The sum of products over the batch. Past a CPU's cache, a running sum spares a temporary."""
    if torch.compiler.is_compiling() or not a.is_cpu or a.numel() < 2 * CACHED_NUMBERS:
        return (a * b).sum(1, keepdim=True)
    step = max(CACHED_NUMBERS // a[:, 0].numel(), 1)
    total = torch.zeros_like(a[:, :step])
    for own, other in zip(a.split(step, 1), b.split(step, 1), strict=True):
        total[:, : own.shape[1]].addcmul_(own, other)
    return total.sum(1, keepdim=True)


def neuron_correlation(y1: Tensor, y2: Tensor, eps: float = EPS) -> Tensor:
    """Equation 3: the correlation over the batch axis, one value per output element.

    Parameters
    ----------
    y1, y2 : Tensor of shape (batch, *outputs)
        The two views' contributions.
    eps : float, default 1e-4
        Added under the square root.

    Returns
    -------
    Tensor of shape (*outputs)
        In float32 or better.

    Examples
    --------
    >>> import viewfuse as vf
    >>> y = torch.tensor([[1.0], [2.0], [4.0]])
    >>> vf.neuron_correlation(y, -3 * y).round()
    tensor([-1.])
    """
    if y1.shape != y2.shape or y1.ndim == 0:
        raise ValueError(
            f"y1 and y2 need the same (batch, ...) shape; got {tuple(y1.shape)} and "
            f"{tuple(y2.shape)}"
        )
    parts = torch.stack([y1, y2]).reshape(2, len(y1), y1.shape[1:].numel())
    correlations, _ = _Correlation.apply(parts, eps, False)
    return correlations.reshape(y1.shape[1:])


@dataclass(frozen=True)
class CorrReg(ViewRegularizer):
    """Makes the views' contributions to each output of a linear or convolutional layer agree.

    Put it on the layer that fuses the views, and the model copes better when one is missing.

    Parameters
    ----------
    lam : float, optional
        Use the paper's formula: minus `lam` times the sum of the correlations.
    strength : float, default 1
        Without `lam`, how hard the default form pulls. That form is the log cost of one less the
        mean correlation, times the contributions' variance.
    views : sequence of int, optional
        The widths of the input's consecutive blocks. The default is two halves.
    partitions : int, default 1
        Above 1, that many random halvings of the input, drawn once and averaged.

    Examples
    --------
    >>> import viewfuse as vf
    >>> fusion = torch.nn.Linear(96, 32)
    >>> regs = vf.attach(fusion, {"": vf.CorrReg(views=(64, 32))})
    >>> features = fusion(torch.randn(16, 96))
    >>> bool(regs.penalty() > 0)
    True
    """

    def term(self, tensor: Tensor, labels: Tensor | None = None) -> Term:
        correlations, variance = _Correlation.apply(tensor, EPS, self.lam is None)
        mean = correlations.mean()
        if self.lam is None:
            # Where the variances are equal, this product is the mean squared difference.
            value = disagreement_cost((1 - mean) * variance, tensor, self.strength)
        else:
            value = mean * -(self.lam * correlations.shape[1:].numel())
        return Term(value, {"correlation": mean})
