"""Min-Max: Shi, Gong and Wang, "Improving CNN Performance with Min-Max Objective"."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from viewfuse.regularizers.base import Regularizer, Term, widen
from viewfuse.regularizers.cost import REFERENCE_WIDTH, edge_cost, width_factor
from viewfuse.regularizers.graphs import IGNORED_LABEL, Edges

PUSH_SHARE = 0.35  # each class has its own penalty pairs, so the push also defends rare classes
FULL_BATCH = 100
MARGIN = 20.0  # penalty pairs are parted up to this squared distance; past it logits would inflate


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


def _caution(samples: Tensor, width: int) -> Tensor:
    """Lower the default form's weight for a small batch and for few classes.

    The edges' gradient is noisy there, and unlike the loss's it never dies away, which costs SGD
    more than the pull gains.
    """
    classes = min(max(width, 2), REFERENCE_WIDTH)  # one logit stands for two classes
    return (samples / FULL_BATCH).clamp_max(1) * (classes / REFERENCE_WIDTH) ** 1.5


@dataclass(frozen=True)
class MinMax(Regularizer):
    """Draws each sample to its nearest same-class samples, and parts the nearest rival pairs.

    Parameters
    ----------
    lam : float, optional
        Use the paper's formula: `lam` times the squared distances over the intrinsic
        (same-class) pairs, less those over the penalty (cross-class) pairs.
    strength : float, default 1
        Without `lam`, how hard the default form pulls. That form gives each pair a bounded cost,
        and is the intrinsic pairs' mean cost less a share of the penalty pairs'.
    k1 : int, default 5
        Same-class neighbours per sample.
    k2 : int, default 10
        Cross-class pairs per class.
    sigma2 : float, optional
        The bandwidth of the kernel version.
    on : "output" or "input", default "output"
        Which side of the module to read.

    Examples
    --------
    >>> import viewfuse as vf
    >>> model = torch.nn.Sequential(torch.nn.Linear(20, 64), torch.nn.Linear(64, 5))
    >>> regs = vf.attach(model, {"0": vf.MinMax()})
    >>> logits = model(torch.randn(30, 20))
    >>> regs.penalty(torch.arange(30) % 5).shape
    torch.Size([])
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
        features = widen(tensor).reshape(rows, -1)
        lengths, pairs, spread = Edges.apply(features, labels, k1, k2)
        intrinsic, penalty = pairs[:, :k1].sum(), pairs[:, k1:].sum()
        stats = {"intrinsic_pairs": intrinsic, "penalty_pairs": penalty, "mean_distance": spread}
        if self.lam is not None:
            costs = lengths if self.sigma2 is None else lengths * torch.exp(lengths / -self.sigma2)
            weights = torch.cat([pairs[:, :k1], -pairs[:, k1:]], 1).mul_(self.lam)
            return Term((costs * weights).sum(), stats)
        if self.sigma2 is not None:
            # The force reverses past the bandwidth, so keep that beyond the mean distance.
            lengths = lengths * torch.exp(lengths / spread / -(1 + 4 * self.sigma2))
        lengths = lengths * width_factor(features.shape[1])
        pull = edge_cost(lengths[:, :k1], self.strength) * pairs[:, :k1]
        push = edge_cost(lengths[:, k1:].clamp_max(MARGIN), self.strength) * pairs[:, k1:]
        # With many classes a batch holds few intrinsic pairs, which must not bear the whole pull.
        labelled = (labels != IGNORED_LABEL).sum(dtype=features.dtype)
        mean_pull = pull.sum() / torch.maximum(intrinsic, labelled).clamp_min(1)
        mean_push = push.sum() / penalty.clamp_min(1)
        weight = _caution(labelled, features.shape[1])
        return Term(weight * (mean_pull - PUSH_SHARE * mean_push), stats)


def min_max(
    features: Tensor, labels: Tensor, k1: int = 5, k2: int = 10, sigma2: float | None = None
) -> Tensor:
    """The paper's objective, unscaled.

    Parameters
    ----------
    features : Tensor of shape (batch, ...)
    labels : Tensor of shape (batch,)
    k1, k2 : int
        Same-class neighbours per sample, and cross-class pairs per class.
    sigma2 : float, optional
        Weigh each edge by `exp(-distance / sigma2)`.

    Returns
    -------
    Tensor
        The squared distances summed over ordered pairs: plus for intrinsic edges, and minus for
        penalty edges.

    Examples
    --------
    >>> import viewfuse as vf
    >>> vf.min_max(torch.tensor([0.0, 1.0, 4.0]), torch.tensor([0, 0, 1]), k1=1, k2=1).round()
    tensor(-16.)
    """
    return MinMax(lam=1.0, k1=k1, k2=k2, sigma2=sigma2).term(features, labels).value
