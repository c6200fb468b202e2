"""The CorrReg paper's second baseline, L2Regu: the distance between the views' contributions."""

from dataclasses import dataclass

from torch import Tensor

from viewfuse.regularizers.base import Term, ViewRegularizer, each_and_rest, widen
from viewfuse.regularizers.cost import disagreement_cost


@dataclass(frozen=True)
class L2(ViewRegularizer):
    """The batch mean of the squared distance from each view to the mean of the others.

    With `lam`: times that distance. Without: its log cost, after centring over the batch.
    It takes the parameters of `CorrReg`.

    Examples
    --------
    >>> import torch
    >>> import viewfuse as vf
    >>> fusion = torch.nn.Linear(12, 4)
    >>> regs = vf.attach(fusion, {"": vf.L2(views=(8, 4))})
    >>> features = fusion(torch.randn(32, 12))
    >>> bool(regs.penalty() > 0)
    True
    """

    def term(self, tensor: Tensor, labels: Tensor | None = None) -> Term:
        a, b = each_and_rest(widen(tensor).flatten(2))
        difference = a - b / (len(tensor) - 1)
        if self.lam is not None:
            distance = difference.square().sum(2).mean()
            return Term(self.lam * distance, {"distance": distance})
        centred = difference - difference.mean(1, keepdim=True)
        distance = centred.square().sum() / max(centred.numel(), 1)
        return Term(disagreement_cost(distance, tensor, self.strength), {"distance": distance})
