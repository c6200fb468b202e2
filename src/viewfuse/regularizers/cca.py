"""The CorrReg paper's first baseline: canonical correlation as a loss (equation 2)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from viewfuse.regularizers.base import (
    Term,
    ViewRegularizer,
    each_and_rest,
    full_precision,
    rounding_share,
    widen,
)
from viewfuse.regularizers.cost import disagreement_cost

RIDGE = 1e-3


def _whiten(values: Tensor, noise: Tensor) -> Tensor:
    """(pairs, rows, width) -> (pairs, width, rows), with orthonormal rows up to the ridge."""
    width = values.shape[2]
    centred = values - values.mean(1, keepdim=True)
    energy = centred.square().sum((1, 2), keepdim=True)
    centred = centred * torch.where(energy > noise, energy, torch.inf).rsqrt()
    # The covariance now has trace 1. The floor keeps wide layers factorable in float32.
    ridge = max(RIDGE / width, 1e-6) * torch.eye(width, dtype=values.dtype, device=values.device)
    factor = torch.linalg.cholesky_ex(centred.mT @ centred + ridge).L
    return torch.linalg.solve_triangular(factor, centred.mT, upper=False)


@dataclass(frozen=True)
class CCA(ViewRegularizer):
    """Minus the canonical correlations between the views' contributions.

    With `lam`: times their sum. Without: the log cost of one less their mean, times the
    contributions' variance. The ridge is a thousandth of the mean variance. A convolution's
    positions are folded into the batch. It takes the parameters of `CorrReg`.

    Examples
    --------
    >>> import viewfuse as vf
    >>> fusion = torch.nn.Linear(12, 4)
    >>> regs = vf.attach(fusion, {"": vf.CCA(views=(8, 4))})
    >>> features = fusion(torch.randn(32, 12))
    >>> bool(regs.penalty() > 0)
    True
    """

    def term(self, tensor: Tensor, labels: Tensor | None = None) -> Term:
        with full_precision(tensor):
            parts = widen(tensor).movedim(2, -1).flatten(1, -2)
            noise = parts.detach().square().sum() * rounding_share(parts)
            a, b = (_whiten(side, noise) for side in each_and_rest(parts))
            # Cholesky whitening has the singular values of the symmetric root's, and unlike an
            # eigendecomposition keeps finite gradients when eigenvalues repeat.
            total = torch.linalg.svdvals((a @ b.mT).nan_to_num()).sum(1).mean() + 0 * noise
        mean = total / max(min(parts.shape[1] - 1, parts.shape[2]), 1)
        if self.lam is not None:
            return Term(-self.lam * total, {"correlation": mean})
        variance = (parts - parts.mean(1, keepdim=True)).square().sum() / max(parts[0].numel(), 1)
        value = disagreement_cost((1 - mean) * variance, tensor, self.strength)
        return Term(value, {"correlation": mean})
