import numpy as np
import pytest
import torch

from viewfuse.models import outliers
from viewfuse.models.outliers import RobustStandardize
from viewfuse.models.scaling import Standardize

RNG = np.random.default_rng(0)


def fitted(kind, column):
    values, step = torch.tensor(column, dtype=torch.float32)[:, None], kind(1)
    step.fit(lambda: iter(values.split(100)))
    return step(values)[:, 0]


@pytest.mark.parametrize(
    "column",
    [
        RNG.normal(size=500),
        RNG.exponential(size=500),
        RNG.random(500) < 0.01,
        RNG.random(500) * (RNG.random(500) < 0.1),
        RNG.poisson(0.2, 500),
        np.full(500, 3.0),
    ],
    ids=["normal", "skewed", "rare flag", "mostly zero", "counts", "constant"],
)
def test_an_ordinary_column_is_only_standardised(column):
    torch.testing.assert_close(fitted(RobustStandardize, column), fitted(Standardize, column))


@pytest.mark.parametrize("ordinary", [RNG.normal(size=500), RNG.integers(2, size=500)])
@pytest.mark.parametrize("wild", [[-9999], [9999] * 100, [1e6, -1e4, 1e9]])
@pytest.mark.parametrize("sampled", [False, True])
def test_wild_values_stay_extreme_but_flatten_nothing(ordinary, wild, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(outliers, "SAMPLED_CELLS", 1)
    if len(set(wild)) > 1 and len(set(ordinary)) == 2:
        wild = wild[:1]  # else most of the distinct values would be wild
    scaled = fitted(RobustStandardize, np.r_[ordinary, wild])
    assert scaled[:500].std() > 0.3
    assert ((scaled[500:] > scaled[:500].max()) | (scaled[500:] < scaled[:500].min())).all()
