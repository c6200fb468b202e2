"""Min-Max's intrinsic and penalty graphs, with fixed shapes and no loop over samples or classes."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from viewfuse.regularizers.base import full_precision, rounding_share

IGNORED_LABEL = -100  # as in torch's cross_entropy
LARGE_BATCH = 200  # from here on, skipping zeros and mirrored entries repays its overhead


def _is_large_cpu_batch(x: Tensor) -> bool:
    return not torch.compiler.is_compiling() and x.is_cpu and len(x) >= LARGE_BATCH


def _squared_distances(x: Tensor) -> tuple[Tensor, Tensor]:
    """All pairwise squared distances, and the rows' squared norms."""
    if _is_large_cpu_batch(x):
        gram, block = x.new_empty(len(x), len(x)), max(len(x) // 4, 128)
        for start in range(0, len(x), block):
            stop = start + block
            torch.mm(x[start:stop], x[start:].T, out=gram[start:stop, start:])
            gram[stop:, start:stop] = gram[start:stop, stop:].T
    else:
        gram = x @ x.T
    norms = gram.diagonal().clone()
    return torch.add(norms, gram, alpha=-2).add_(norms[:, None]), norms


def _best_of_each_class(distances: Tensor, labels: Tensor, k: int) -> Tensor:
    """Given each row's nearest, mark the k nearest of every class's rows taken together."""
    by_distance = distances.flatten().argsort()
    classes, by_class = labels[by_distance // distances.shape[1]].sort(stable=True)
    # An entry is among its class's first k unless the entry k places earlier has the same class.
    keep = F.pad(classes[k:] != classes[:-k], (k, 0), value=True)
    return torch.empty_like(keep).scatter_(0, by_distance[by_class], keep).view_as(distances)


def _choose_edges(distances: Tensor, labels: Tensor, k1: int, k2: int) -> tuple[Tensor, Tensor]:
    """Each row's k1 + k2 candidate neighbours, and how many ordered pairs each stands for."""
    ignored = torch.where(labels == IGNORED_LABEL, math.inf, 0.0)
    distances = (distances + ignored).add_(ignored[:, None])
    distances.diagonal().fill_(math.inf)
    same = labels[:, None] == labels
    near, friends = torch.where(same, distances, math.inf).topk(k1, largest=False, sorted=False)
    far, rivals = distances.masked_fill_(same, math.inf).topk(
        min(k2, len(labels)), largest=False, sorted=False
    )
    neighbours = torch.cat([friends, rivals], 1)
    chosen = torch.cat(
        [near < math.inf, (far < math.inf) & _best_of_each_class(far, labels, k2)], 1
    )
    # An edge that both of its ends chose is listed twice, so each listing counts for one pair.
    listed = torch.zeros_like(same, dtype=torch.uint8).scatter_add_(1, neighbours, chosen.byte())
    return neighbours, chosen * (2 - listed.T.gather(1, neighbours))


class Edges(torch.autograd.Function):
    """Features (batch, width) -> edge lengths and pair counts (batch, k1 + k2), mean distance.

    The first k1 columns are intrinsic edges and the rest penalty edges. The mean distance is
    infinite where the rows differ by rounding only, so that dividing by it gives zero.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, labels: Tensor, k1: int, k2: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        centre = features.mean(0)
        x = features - centre  # far from the origin, a Gram matrix loses the distances
        with full_precision(x):
            distances, norms = _squared_distances(x)
        neighbours, pairs = _choose_edges(distances, labels, k1, k2)
        pairs = pairs.to(x.dtype)
        spread = norms.sum() * (2 / max(len(x) - 1, 1))
        constant = spread <= centre.square().sum() * rounding_share(x)
        ctx.save_for_backward(x, neighbours)
        ctx.mark_non_differentiable(pairs)
        lengths = distances.gather(1, neighbours).clamp_min_(0)
        return lengths, pairs, spread.masked_fill(constant, math.inf)

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_lengths: Tensor, _: Tensor, grad_spread: Tensor
    ) -> tuple[Tensor, None, None, None]:
        x, neighbours = ctx.saved_tensors
        weights = grad_lengths * -2
        degree = weights.sum(1).index_add_(0, neighbours.flatten(), weights.flatten())
        diagonal = grad_spread * (4 / max(len(x) - 1, 1)) - degree
        if _is_large_cpu_batch(x):
            return _sparse_laplacian_product(x, neighbours, weights, diagonal), None, None, None
        laplacian = x.new_zeros(len(x), len(x)).scatter_add_(1, neighbours, weights)
        laplacian = laplacian + laplacian.T
        laplacian.diagonal().add_(diagonal)
        with full_precision(x):
            return laplacian @ x, None, None, None


def _sparse_laplacian_product(
    x: Tensor, neighbours: Tensor, weights: Tensor, diagonal: Tensor
) -> Tensor:
    starts, slots = weights.nonzero(as_tuple=True)
    ends, weights, own = neighbours[starts, slots], weights[starts, slots], torch.arange(len(x))
    rows, order = torch.cat([starts, ends, own]).sort()
    return F.embedding_bag(
        torch.cat([ends, starts, own])[order],
        x.detach().contiguous(),
        torch.searchsorted(rows, own),
        mode="sum",
        per_sample_weights=torch.cat([weights, weights, diagonal])[order],
    )
