"""The CorrReg paper's second baseline, L2Regu: the distance between the views' contributions."""

from dataclasses import dataclass

from torch import Tensor

from viewfuse.regularizers.base import (
    Term,
    ViewRegularizer,
    each_and_rest,
    reciprocal_or_zero,
    widen,
)

DEFAULT_WEIGHT = 0.1


@dataclass(frozen=True)
class L2(ViewRegularizer):
    """The batch mean of the squared distance from each view to the mean of the others.

    With `lam`: times that distance. Without: 0.1 times `strength` times the distance between the
    centred contributions over the sum of their variances, which lies between 0 and 2.
    """

    def term(self, tensor: Tensor, labels: Tensor | None = None) -> Term:
        a, b = each_and_rest(widen(tensor).flatten(2))
        b = b / (len(tensor) - 1)
        if self.lam is not None:
            distance = (a - b).square().sum(2).mean()
            return Term(self.lam * distance, {"distance": distance})
        mean_square = a.square().mean() + b.square().mean()
        a, b = a - a.mean(1, keepdim=True), b - b.mean(1, keepdim=True)
        variance = a.square().mean() + b.square().mean()
        distance = (a - b).square().mean() * reciprocal_or_zero(variance, mean_square)
        return Term(DEFAULT_WEIGHT * self.strength * distance, {"distance": distance})
