"""The network's first stage for a view whose features are vectors. It is fitted, not trained."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from viewfuse.models.scaling import TailCompression

MAX_DIRECTIONS = 64
SAMPLED_CELLS = 8_000_000


class WithinClassWhitening(nn.Module):
    """Compresses long tails, then shrinks the directions in which same-class samples differ most,
    as in regularised discriminant analysis.
    """

    directions: Tensor
    shrinkage: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        rank = min(width, MAX_DIRECTIONS)
        self.tails = TailCompression(width)
        self.register_buffer("directions", torch.zeros(rank, width))
        self.register_buffer("shrinkage", torch.zeros(rank))

    def fit(self, chunks: Callable[[], Iterator[tuple[Tensor, Tensor]]]) -> None:
        """`chunks` starts a pass over the training rows' features and labels."""

        def present_rows() -> Iterator[tuple[Tensor, Tensor]]:
            for values, labels in chunks():
                labels = labels.repeat_interleave(values.shape[1:-1].numel())  # one for each slot
                values = values.flatten(0, -2)
                if (present := values.any(1)).any():
                    yield values[present], labels[present]

        if not (cells := sum(values.numel() for values, _ in present_rows())):
            return
        self.tails.fit(lambda: (values for values, _ in present_rows()))
        sample = []
        for values, labels in present_rows():
            chosen = torch.rand(len(values)) < SAMPLED_CELLS / cells
            sample.append((values[chosen], labels[chosen]))
        values, labels = map(torch.cat, zip(*sample, strict=True))
        self._fit_directions(self.tails(values), labels)

    def _fit_directions(self, values: Tensor, labels: Tensor) -> None:
        _, labels, sizes = labels.unique(return_inverse=True, return_counts=True)
        sums = values.new_zeros(len(sizes), values.shape[1]).index_add_(0, labels, values)
        residuals = values - (sums / sizes[:, None])[labels]
        ridge = residuals.square().mean()
        if not ridge > 1e-6:
            return
        rank = min(len(self.shrinkage), len(values))
        oversampled = min(2 * rank, *values.shape)
        _, singular, directions = torch.svd_lowrank(residuals, oversampled, niter=3)
        variance = singular[:rank] ** 2 / len(values) + ridge
        self.directions[:rank] = directions[:, :rank].T
        self.shrinkage[:rank] = (variance[-1] / variance).sqrt() - 1
        self.tails.standardize.scale /= self._whiten(values).std()

    def _whiten(self, values: Tensor) -> Tensor:
        return values + (values @ self.directions.T * self.shrinkage) @ self.directions

    def forward(self, values: Tensor) -> Tensor:
        return self._whiten(self.tails(values))
