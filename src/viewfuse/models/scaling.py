"""Fitted, untrained steps for rows of numbers. Their buffers are saved with the weights."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

Chunks = Callable[[], Iterator[Tensor]]
"""Starts a pass over the training rows."""

ROUNDING = 5e-7  # a column that varies by less than this share of its mean is constant
MAX_DEVIATIONS = 300.0


class Standardize(nn.Module):
    """Zero mean and unit variance along the last axis. An empty cell becomes the mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, chunks: Chunks) -> None:
        mean, deviation = self._moments(chunks)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > ROUNDING * mean.abs() + 1e-30, 1 / deviation, 0))

    def _moments(self, chunks: Chunks) -> tuple[Tensor, Tensor]:
        count, mean, squares = torch.zeros(3, len(self.mean), dtype=torch.float64)
        for chunk in chunks():
            # Chan's update: sums of raw squares would cancel for columns far from zero.
            values = chunk.flatten(0, -2)
            seen = len(values) - values.isnan().sum(0, dtype=torch.int32)
            chunk_mean = values.nansum(0) / seen.clamp_min(1)
            share = seen.double() / (count + seen).clamp_min(1)
            within = (values - chunk_mean).double().square_().nansum(0)
            squares += within + (chunk_mean - mean) ** 2 * count * share
            mean += (chunk_mean - mean) * share
            count += seen
        return mean, (squares / count.clamp_min(1)).sqrt()

    def forward(self, values: Tensor) -> Tensor:
        scaled = (values - self.mean).mul_(self.scale)
        return scaled.nan_to_num_().clamp_(-MAX_DEVIATIONS, MAX_DEVIATIONS)


class TailCompression(nn.Module):
    """Takes the square root of each column whose skew that lessens, then standardises again."""

    floor: Tensor
    gain: Tensor
    rooted: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.standardize = Standardize(width)
        self.register_buffer("floor", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("rooted", torch.zeros(width))

    def fit(self, chunks: Chunks) -> None:
        low, high = torch.zeros(2, len(self.floor))
        for values in chunks():
            low, high = torch.minimum(low, values.amin(0)), torch.maximum(high, values.amax(0))
        self.floor.copy_(low)
        self.gain.copy_(1 / (high - low).clamp_min(1e-6))
        count, moments = 0, torch.zeros(3, 2, len(low), dtype=torch.float64)
        for values in chunks():
            both = torch.stack([values, self._root(values)])
            square = both * both
            moments += torch.stack([both.sum(1), square.sum(1), square.mul_(both).sum(1)])
            count += len(values)
        mean, second, third = moments / count
        skew = ((third - 3 * mean * second + 2 * mean**3) / (second - mean**2) ** 1.5).abs()
        self.rooted.copy_(skew[1] < skew[0] + 1e-3)
        self.standardize.fit(lambda: map(self._compress, chunks()))

    def _root(self, values: Tensor) -> Tensor:
        return (values - self.floor).mul_(self.gain).clamp_min_(0).add_(0.01).sqrt_()

    def _compress(self, values: Tensor) -> Tensor:
        return (self._root(values) - values).mul_(self.rooted).add_(values)

    def forward(self, values: Tensor) -> Tensor:
        return self._compress(values).sub_(self.standardize.mean).mul_(self.standardize.scale)
