"""Min-Max: Shi, Gong and Wang, "Improving CNN Performance with Min-Max Objective"."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from viewfuse.regularizers.base import Regularizer, Term, widen
from viewfuse.regularizers.graphs import Edges

DEFAULT_WEIGHT = 0.2


def _checked_labels(features: Tensor, labels: Tensor | None) -> Tensor:
    if labels is None:
        raise ValueError("Min-Max needs the batch's labels: call penalty(labels)")
    labels = torch.as_tensor(labels, device=features.device)
    if labels.ndim == 0 or labels.numel() != len(labels):
        raise ValueError(
            f"Min-Max needs one class index per sample, but the labels are {tuple(labels.shape)}. "
            "For one-hot or mixed labels, pass labels.argmax(1)."
        )
    if features.ndim == 0 or len(features) != len(labels):
        raise ValueError(
            f"Min-Max needs one row per label, but got features of shape {tuple(features.shape)} "
            f"for {len(labels)} labels. Attach it where tokens or views have been pooled."
        )
    return labels.flatten()


@dataclass(frozen=True)
class MinMax(Regularizer):
    """Draws each sample to its `k1` nearest classmates, and parts each class's `k2` nearest
    cross-class pairs. It reads a module's `"output"` or its `"input"`.

    With `lam`: times the paper's objective. Without: 0.2 times `strength` times the mean intrinsic
    edge less the mean penalty edge, each relative to the batch's mean distance and squashed.
    `sigma2` selects the kernel version.
    """

    k1: int = 5
    k2: int = 10
    sigma2: float | None = None
    on: Literal["output", "input"] = "output"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k1 < 1 or self.k2 < 1:
            raise ValueError(f"k1 and k2 must be at least 1; got {self.k1} and {self.k2}")
        if self.sigma2 is not None and not self.sigma2 > 0:
            raise ValueError(f"sigma2 must be above zero; got {self.sigma2}")
        if self.on not in ("output", "input"):
            raise ValueError(f"on must be 'output' or 'input'; got {self.on!r}")

    def term(self, tensor: Tensor, labels: Tensor | None) -> Term:
        labels = _checked_labels(tensor, labels)
        rows = len(labels)
        if rows == 0:
            return Term(widen(tensor).sum(), {})
        k1, k2 = min(self.k1, rows), min(self.k2, rows * rows)
        lengths, pairs, spread = Edges.apply(widen(tensor).reshape(rows, -1), labels, k1, k2)
        intrinsic, penalty = pairs[:, :k1].sum(), pairs[:, k1:].sum()
        if self.lam is None:
            weight = DEFAULT_WEIGHT * self.strength
            costs = self._bounded(lengths / spread)
            weights = [
                pairs[:, :k1] / intrinsic.clamp_min(1),
                pairs[:, k1:] / -penalty.clamp_min(1),
            ]
        else:
            weight = self.lam
            costs = lengths if self.sigma2 is None else lengths * torch.exp(lengths / -self.sigma2)
            weights = [pairs[:, :k1], -pairs[:, k1:]]
        stats = {"intrinsic_pairs": intrinsic, "penalty_pairs": penalty, "mean_distance": spread}
        return Term((costs * torch.cat(weights, 1).mul_(weight)).sum(), stats)

    def _bounded(self, lengths: Tensor) -> Tensor:
        if self.sigma2 is None:
            return 2 * torch.tanh(lengths / 2)  # linear for most edges; caps an outlier's
        # The force reverses past the bandwidth, so keep that beyond the mean distance.
        return lengths * torch.exp(lengths / -(1 + 4 * self.sigma2))


def min_max(
    features: Tensor, labels: Tensor, k1: int = 5, k2: int = 10, sigma2: float | None = None
) -> Tensor:
    """The paper's objective, unscaled, for features (batch, ...) and labels (batch,).

    It sums squared distances over ordered pairs: plus for intrinsic edges, minus for penalty
    edges. With `sigma2`, each edge is weighted by `exp(-distance / sigma2)`.
    """
    return MinMax(lam=1.0, k1=k1, k2=k2, sigma2=sigma2).term(features, labels).value
