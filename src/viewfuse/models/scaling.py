"""Fitted, untrained steps for rows of numbers. Their buffers are saved with the weights."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

Chunks = Callable[[], Iterator[tuple[Tensor, Tensor]]]
"""Starts a pass over the training rows, yielding values and their labels."""

ROUNDING = 5e-7  # a column that varies by less than this share of its mean is constant
MOST_DEVIATIONS = 300.0
WHITENED_DIRECTIONS = 64
WHITENING_CELLS = 8_000_000


class Standardize(nn.Module):
    """Zero mean and unit variance along the last axis. An empty cell becomes the mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, chunks: Chunks) -> None:
        count, mean, squares = torch.zeros(3, len(self.mean), dtype=torch.float64)
        for chunk, _ in chunks():
            # Chan's update: sums of raw squares would cancel for columns far from zero.
            values = chunk.flatten(0, -2)
            seen = len(values) - values.isnan().sum(0, dtype=torch.int32)
            own = values.nansum(0) / seen.clamp_min(1)
            share = seen.double() / (count + seen).clamp_min(1)
            squares += (values - own).double().square_().nansum(0) + (
                own - mean
            ) ** 2 * count * share
            mean += (own - mean) * share
            count += seen
        deviation = (squares / count.clamp_min(1)).sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > ROUNDING * mean.abs() + 1e-30, 1 / deviation, 0))

    def forward(self, values: Tensor) -> Tensor:
        scaled = (values - self.mean).mul_(self.scale)
        return scaled.nan_to_num_().clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)


class Tame(nn.Module):
    """Makes standardised features easier to learn from.

    A column with a long upper tail gets its square root, if that lessens its skew. Then the
    directions in which classmates differ most are shrunk, as in regularised discriminant analysis.
    """

    floor: Tensor
    gain: Tensor
    rooted: Tensor
    directions: Tensor
    shrinkage: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        rank = min(width, WHITENED_DIRECTIONS)
        self.standardize = Standardize(width)
        self.register_buffer("floor", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("rooted", torch.zeros(width))
        self.register_buffer("directions", torch.zeros(rank, width))
        self.register_buffer("shrinkage", torch.zeros(rank))

    def fit(self, chunks: Chunks) -> None:
        def rows() -> Iterator[tuple[Tensor, Tensor]]:
            for values, labels in chunks():
                labels = labels.repeat_interleave(values.shape[1:-1].numel())
                values = values.flatten(0, -2)
                present = values.any(1)
                if present.any():
                    yield values[present], labels[present]

        low, high = torch.zeros(2, len(self.floor))
        for values, _ in rows():
            low, high = torch.minimum(low, values.amin(0)), torch.maximum(high, values.amax(0))
        if torch.equal(low, high):
            return
        self.floor.copy_(low)
        self.gain.copy_(1 / (high - low).clamp_min(1e-6))
        count, powers = 0, torch.zeros(3, 2, len(low), dtype=torch.float64)
        for values, _ in rows():
            both = torch.stack([values, self._root(values)])
            square = both * both
            powers += torch.stack([both.sum(1), square.sum(1), square.mul_(both).sum(1)])
            count += len(values)
        mean, second, third = powers / count
        skew = ((third - 3 * mean * second + 2 * mean**3) / (second - mean**2) ** 1.5).abs()
        self.rooted.copy_(skew[1] < skew[0] + 1e-3)
        self.standardize.fit(lambda: ((self._flatten_tails(x), y) for x, y in rows()))
        self._fit_whitening(rows(), min(1.0, WHITENING_CELLS / (count * len(low))))

    def _fit_whitening(self, rows: Iterator[tuple[Tensor, Tensor]], share: float) -> None:
        sample = [(x[keep], y[keep]) for x, y in rows for keep in [torch.rand(len(x)) < share]]
        values = self(torch.cat([x for x, _ in sample]))
        _, labels, sizes = torch.cat([y for _, y in sample]).unique(
            return_inverse=True, return_counts=True
        )
        centres = values.new_zeros(len(sizes), values.shape[1]).index_add_(0, labels, values)
        residue = values - (centres / sizes[:, None])[labels]
        ridge = residue.square().mean()
        if not ridge > 1e-6:
            return
        rank = min(len(self.shrinkage), len(values))
        _, singular, directions = torch.svd_lowrank(residue, min(2 * rank, *residue.shape), niter=3)
        variance = singular[:rank] ** 2 / len(values) + ridge
        self.directions[:rank] = directions[:, :rank].T
        self.shrinkage[:rank] = (variance[-1] / variance).sqrt() - 1
        self.standardize.scale /= self._whiten(values).std()

    def _root(self, values: Tensor) -> Tensor:
        return (values - self.floor).mul_(self.gain).clamp_min_(0).add_(0.01).sqrt_()

    def _flatten_tails(self, values: Tensor) -> Tensor:
        return self._root(values).sub_(values).mul_(self.rooted).add_(values)

    def _whiten(self, values: Tensor) -> Tensor:
        return values + (values @ self.directions.T * self.shrinkage) @ self.directions

    def forward(self, values: Tensor) -> Tensor:
        tamed = self._flatten_tails(values).sub_(self.standardize.mean)
        return self._whiten(tamed.mul_(self.standardize.scale))
