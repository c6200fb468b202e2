"""The points on which a kernel expert centres its bumps. None of them is a training row."""

import numpy as np
import torch
from torch import Tensor

from viewfuse.learners.stack.algebra import product
from viewfuse.models.stack.embedding import MEAN_SQUARED_DISTANCE

ROWS_PER_LANDMARK = 2  # so that the rows cannot be solved for
MIXED_ROWS = 5
REPLICATE_DISTANCE = 0.1  # of the usual distance
SKETCH_WIDTH = 16
FILL_SPREAD = 0.4
RANDOM_LANDMARKS = 32  # these serve data that has only a few distinct rows
MAX_LANDMARKS, MAX_LANDMARK_CELLS = 2048, 600_000


def landmark_limit(width: int) -> int:
    return min(MAX_LANDMARKS, MAX_LANDMARK_CELLS // width)


def _distinct(points: Tensor) -> Tensor:
    """One of each set of copies or replicates. A random projection finds them quickly."""
    sketch = points @ torch.randn(points.shape[1], SKETCH_WIDTH) / SKETCH_WIDTH**0.5
    limit, is_kept = REPLICATE_DISTANCE * MEAN_SQUARED_DISTANCE**0.5, np.ones(len(points), bool)
    for row, is_near in enumerate((torch.cdist(sketch, sketch) < limit).numpy()):
        is_kept[row] = not (is_near[:row] & is_kept[:row]).any()
    return points[is_kept]


def _nearest(centres: Tensor, points: Tensor) -> Tensor:
    """(centres, MIXED_ROWS, width)."""
    closeness = product(2 * centres, points.T).sub_(points.square().sum(1))
    return points[closeness.topk(MIXED_ROWS).indices]


def _fill_in(landmarks: Tensor) -> Tensor:
    """In few dimensions the bumps' places matter, so more are mixed from the landmarks alone."""
    count, width = landmarks.shape
    centres = landmarks[: landmark_limit(width) - count if count > width else 0]
    steps = _nearest(centres, landmarks) - centres[:, None]
    return centres + (FILL_SPREAD * torch.randn(len(centres), MIXED_ROWS, 1) * steps).sum(1)


def make_landmarks(points: Tensor) -> Tensor:
    """Means of a few distinct neighbouring `points`, mixtures of those, and some random ones."""
    points, width = _distinct(points), points.shape[1]
    random = torch.randn(RANDOM_LANDMARKS, width) * (MEAN_SQUARED_DISTANCE / 2 / width) ** 0.5
    if len(points) < 2 * MIXED_ROWS:
        return random
    count = min(len(points) // ROWS_PER_LANDMARK, landmark_limit(width))
    neighbours = _nearest(points[torch.randperm(len(points))[:count]], points)
    means = neighbours.mean(1)
    # A mean lies nearer the origin than its rows do, and in many dimensions much nearer.
    stretch = neighbours.norm(dim=2).mean(1) / means.norm(dim=1).clamp_min(1e-6)
    landmarks = means * stretch[:, None]
    return torch.cat([landmarks, _fill_in(landmarks), random])
