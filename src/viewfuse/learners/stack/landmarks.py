"""The points on which a kernel expert centres its bumps. None of them is a training row."""

import numpy as np
import torch
from torch import Tensor

from viewfuse.learners.stack.algebra import product

ROWS_PER_LANDMARK = 2  # so that the rows cannot be solved for
MIXED_ROWS = 5
RANDOM_LANDMARKS = 32  # these serve data that has only a few distinct rows
MAX_LANDMARKS, MAX_LANDMARK_CELLS = 2048, 600_000


def landmark_limit(width: int) -> int:
    return min(MAX_LANDMARKS, MAX_LANDMARK_CELLS // width)


def _distinct(points: Tensor) -> Tensor:
    """Equal rows may have been rounded differently, so this compares coarse projections."""
    keys = (points @ torch.randn(points.shape[1], 4)).round(decimals=3)
    return points[np.unique(keys.numpy(), axis=0, return_index=True)[1]]


def make_landmarks(points: Tensor) -> Tensor:
    """Each is the mean of a few distinct neighbouring `points`, or else random."""
    points, width = _distinct(points), points.shape[1]
    random = torch.randn(RANDOM_LANDMARKS, width) / (2 * width) ** 0.5
    if len(points) < 2 * MIXED_ROWS:
        return random
    count = min(len(points) // ROWS_PER_LANDMARK, landmark_limit(width))
    centres = points[torch.randperm(len(points))[:count]]
    closeness = product(2 * centres, points.T).sub_(points.square().sum(1))
    neighbours = points[closeness.topk(MIXED_ROWS).indices]
    means = neighbours.mean(1)
    # A mean lies nearer the origin than its rows do, and in many dimensions much nearer.
    stretch = neighbours.norm(dim=2).mean(1) / means.norm(dim=1).clamp_min(1e-6)
    return torch.cat([means * stretch[:, None], random])
