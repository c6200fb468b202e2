"""From a view's features to what its experts read. Nothing here sees a label."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.models.scaling import Chunks, TailCompression

MAX_DIRECTIONS = 64
ROWS_PER_DIRECTION = 6  # directions found from fewer rows describe those rows, and not new ones
WHITENING_POWER = 0.375  # 0.5 would give the leading directions equal variance
MAX_POINT_WIDTH = 16_384
MANY_COLUMNS = 24  # beyond this, a row's direction says more than its length
MEAN_SQUARED_DISTANCE = 0.5  # between two points, which sets the kernel's width
PLAIN_SQUARED_DISTANCE = 0.15  # words need a smoother model
RANGE_MARGIN = 0.5  # in deviations, beyond the training rows' extremes


class Embedded(NamedTuple):
    columns: Tensor
    """(batch, width): standardised, with long tails compressed."""
    points: Tensor
    """(batch, point width): scaled to `MEAN_SQUARED_DISTANCE`."""
    components: Tensor
    """(batch, directions): the leading principal components."""


def pool_slots(features: Tensor) -> Tensor:
    """(batch, slots, width) to the mean over the slots that are present."""
    present = features.abs().amax(2, keepdim=True) > 0
    return features.sum(1) / present.sum(1).clamp_min(1)


class FeatureHashing(nn.Module):
    """Adds columns into at most `limit` buckets, with random signs. That keeps distances."""

    signs: Tensor

    def __init__(self, width: int, limit: int) -> None:
        super().__init__()
        self.layers = -(-width // limit)
        self.width = -(-width // self.layers)
        self.padding = self.layers * self.width - width
        self.register_buffer("signs", torch.randn(width if self.layers > 1 else 0).sign())

    def forward(self, columns: Tensor) -> Tensor:
        if self.layers == 1:
            return columns
        padded = F.pad(columns * self.signs, (0, self.padding))
        return padded.reshape(-1, self.layers, self.width).sum(1)


class ViewEmbedding(nn.Module):
    """Compresses long tails, and then shrinks the leading principal directions, so that a few
    correlated columns do not decide every distance.
    """

    low: Tensor
    high: Tensor
    column_weights: Tensor
    directions: Tensor
    shrinkage: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.tails, self.hashing = TailCompression(width), FeatureHashing(width, MAX_POINT_WIDTH)
        self.width, self.point_width = width, self.hashing.width
        rank = min(width, MAX_DIRECTIONS)
        self.register_buffer("low", torch.zeros(width))
        self.register_buffer("high", torch.zeros(width))
        self.register_buffer("column_weights", torch.ones(width))
        self.register_buffer("directions", torch.zeros(self.point_width, rank))
        self.register_buffer("shrinkage", torch.zeros(rank, self.point_width))
        self.register_buffer("centre", torch.zeros(self.point_width))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, chunks: Chunks, sample: Tensor) -> None:
        """`chunks` covers the training rows that have the view, and `sample` holds some of them."""
        self.tails.fit(chunks)
        self.low.copy_(self.tails.floor - RANGE_MARGIN)
        self.high.copy_(self.tails.floor + 1 / self.tails.gain + RANGE_MARGIN)
        columns = self.tails(sample)
        # Standardising inflates a column that is seldom off its usual value, as at an image's edge.
        ranges = (columns.amax(0) - columns.amin(0)).clamp_min(2)
        self.column_weights.copy_((ranges.quantile(0.25) / ranges).clamp_max(1).sqrt())
        hashed = self.hashing(columns * self.column_weights)
        rank = min(len(self.shrinkage), max(len(sample) // ROWS_PER_DIRECTION, 1))
        _, singular, vectors = torch.svd_lowrank(hashed, min(rank + 16, *hashed.shape), niter=2)
        variance = singular[:rank].square() / len(sample) + hashed.square().mean().clamp_min(1e-12)
        factors = (variance[-1] / variance) ** WHITENING_POWER
        self.directions[:, :rank] = vectors[:, :rank]
        self.shrinkage[:rank] = (vectors[:, :rank] * (factors - 1)).T
        points, _ = self._whiten(hashed)
        self.centre.copy_(points.mean(0))
        squared_distance = (2 * points.var(0, correction=0).sum()).clamp_min(1e-6)
        self.scale.copy_((MEAN_SQUARED_DISTANCE / squared_distance).sqrt())

    def _whiten(self, hashed: Tensor) -> tuple[Tensor, Tensor]:
        components = hashed @ self.directions
        points = torch.addmm(hashed, components, self.shrinkage)
        if self.width > MANY_COLUMNS:
            # Not + 1e-12, which the ONNX exporter drops as a zero.
            points = points * points.square().sum(1, keepdim=True).clamp_min(1e-12).rsqrt()
        return points, components

    def in_range(self, values: Tensor) -> Tensor:
        return values.clamp(self.low, self.high)

    def columns(self, in_range: Tensor, present: Tensor) -> Tensor:
        """`present` is (batch, 1). A sample that lacks the view stays all zeros."""
        return self.tails(in_range) * present

    def forward(self, columns: Tensor, present: Tensor) -> Embedded:
        points, components = self._whiten(self.hashing(columns * self.column_weights))
        return Embedded(columns, (points - self.centre) * (self.scale * present), components)


class PlainEmbedding(ViewEmbedding):
    """Only centres and scales the features, as for TF-IDF weights."""

    def fit(self, chunks: Chunks, sample: Tensor) -> None:
        total, count = torch.zeros(self.width), 0
        for chunk in chunks():
            total += chunk.sum(0)
            count += len(chunk)
        self.centre.copy_(total / count)
        spread = sample.var(0, correction=0).sum().clamp_min(1e-6)
        self.scale.copy_((PLAIN_SQUARED_DISTANCE / 2 / spread).sqrt())
        rank = min(len(self.shrinkage), len(sample))
        self.directions[:, :rank] = torch.svd_lowrank(sample - self.centre, rank, niter=1)[2]

    def in_range(self, values: Tensor) -> Tensor:
        return values

    def columns(self, in_range: Tensor, present: Tensor) -> Tensor:
        return (in_range - self.centre).mul_(present)

    def forward(self, columns: Tensor, present: Tensor) -> Embedded:
        return Embedded(columns, columns * self.scale, columns @ self.directions)
