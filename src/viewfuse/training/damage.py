"""Spoil random views during training, so that the network learns which to trust."""

import torch
from torch import Tensor

from viewfuse.config import TrainOptions


def _per_row(x: Tensor, draw: Tensor) -> Tensor:
    return draw.to(x.device).view(-1, *[1] * (x.ndim - 1))


def _noisy(x: Tensor) -> Tensor:
    return x + torch.randn_like(x) * _per_row(x, 3 * torch.rand(len(x)) / (1 + 2 * (x.ndim > 3)))


def _drifted(x: Tensor) -> Tensor:
    gain, offset = torch.randn(2, len(x))
    offset = offset * (torch.rand(len(x)) < 0.5)
    return x * _per_row(x, gain.exp()) + _per_row(x, offset)


def _stuck(x: Tensor) -> Tensor:
    """Some or all readings freeze at one level."""
    level = 2 * torch.randn(len(x)) * (torch.rand(len(x)) < 0.6)
    share = 1.3 * torch.rand(len(x))
    return torch.where(torch.rand_like(x) < _per_row(x, share), _per_row(x, level), x)


_SPOILERS = ((_noisy, 0.4), (_drifted, 0.2), (_stuck, 0.15))
_SWAPPED_SHARE = 0.25


def spoil(views: list[Tensor], options: TrainOptions) -> tuple[list[Tensor], Tensor]:
    """The views with some samples' dropped or damaged, and (views, batch) flags for those that
    still show their own sample. Every sample keeps at least one view as it was.
    """
    present = torch.stack([x.flatten(1).any(1) for x in views]).cpu()
    if len(views) == 1 or not (options.view_dropout or options.damage):
        return views, present
    draws = torch.rand(present.shape).masked_fill_(~present, -1)
    draws = draws.scatter_(0, draws.argmax(0, keepdim=True), 2.0).masked_fill_(~present, 2)
    shares = [_SWAPPED_SHARE, *(share for _, share in _SPOILERS)]
    edges = torch.tensor([options.view_dropout, *(options.damage * s for s in shares)]).cumsum(0)
    fates = torch.bucketize(draws, edges, right=True)
    spoiled = []
    for x, fate in zip(views, fates, strict=True):
        counts = torch.bincount(fate, minlength=len(edges) + 1).tolist()
        dropped, swapped, *others = fate.argsort().to(x.device).split(counts)
        result = x.index_fill(0, dropped, 0)
        result[swapped] = x[swapped - 1]
        for (spoiler, _), rows in zip(_SPOILERS, others, strict=False):
            if len(rows):
                result[rows] = spoiler(x[rows])
        spoiled.append(result)
    return spoiled, present & (fates > 1)
