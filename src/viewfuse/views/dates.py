"""Dates and times, as a trend and the cycles of the year, the week and the day."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from viewfuse.data import Rows, ViewData
from viewfuse.models.backbones import Weights
from viewfuse.models.outliers import RobustStandardize
from viewfuse.models.scaling import Chunks
from viewfuse.settings import ColumnType, Settings
from viewfuse.views.column import ColumnView
from viewfuse.views.decoding import Batches
from viewfuse.views.preprocessor import Preprocessor

YEAR = 365.2425
HARMONICS = 3  # of each cycle, which is enough to tell every day of the week apart
WIDTH = 1 + 3 * 2 * HARMONICS
SHIFT_DAYS = 100.0
FAMILIAR_YEARS = 10


def _days(data: ViewData) -> Any:
    return (data.values - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


class Cycles(nn.Module):
    """(batch, 4) trends and phases, in turns, to standardised features."""

    def __init__(self) -> None:
        super().__init__()
        self.standardize, self.width = RobustStandardize(WIDTH), WIDTH

    def _waves(self, moments: Tensor) -> Tensor:
        turns = [moments[:, 1:] * harmonic for harmonic in range(1, HARMONICS + 1)]
        angles = 2 * math.pi * torch.cat(turns, 1)
        # Away from zero, so that a wave that is constant but for rounding counts as constant.
        return torch.cat([moments[:, :1], angles.sin() + 2, angles.cos() + 2], 1)

    def fit(self, chunks: Chunks) -> None:
        self.standardize.fit(lambda: map(self._waves, chunks()))

    def forward(self, moments: Tensor) -> Tensor:
        return self.standardize(self._waves(moments))


class Dates(ColumnView):
    """A raw batch is float64 (samples, 1): days since 1970 on the local clock, or NaN."""

    kind: ClassVar[str] = "date"
    column_type: ClassVar[ColumnType] = "date"
    corruptions: ClassVar[dict[str, str]] = {"shifted": f"dates off by about {SHIFT_DAYS:.0f} days"}
    description: ClassVar[str] = "dates"
    caller_steps: ClassVar[str] = "give the days since 1970-01-01, with the time as a fraction"
    middle: float
    span: float = 0.0
    """Of the training dates, in days."""

    @classmethod
    def from_cells(cls, cells: pd.Series) -> Any:
        return pd.to_datetime(cells).to_numpy("datetime64[s]")

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        days = _days(data)[rows[data.present[rows]]] if data.present[rows].any() else [0.0]
        return cls(name=name, middle=float(np.median(days)), span=float(np.ptp(days)))

    def open(self, data: ViewData, memory: float) -> Batches:
        days = _days(data)[:, None]
        return lambda rows: torch.from_numpy(days[rows])

    def example(self, count: int = 2) -> Tensor:
        return torch.full((count, 1), torch.nan, dtype=torch.float64)

    def for_device(self, raw: Tensor) -> Tensor:
        day = raw.floor()
        turns = torch.cat([day / YEAR, day / 7, raw], 1)
        return torch.cat(
            [raw - torch.from_numpy(np.array(self.middle)), turns - turns.floor()], 1
        ).float()

    def preprocessor(self, weights: Weights) -> Preprocessor:
        return Preprocessor(nn.Identity(), Cycles())

    def describe(self, data: ViewData, settings: Settings) -> str:
        dates = data.values[data.present]
        span = " to ".join(np.datetime_as_string([dates.min(), dates.max()], "auto"))
        return span.replace("1970-01-01T", "")

    def outline(self, features: Tensor) -> Tensor:
        """New samples nearly always come later, or in another season, which is not odd."""
        return torch.ones_like(features[:, None, :1])

    def oddness(self, data: ViewData, rows: Rows) -> Any:
        distances = np.abs(_days(data.take(rows)) - self.middle)
        return distances[:, None] > self.span + FAMILIAR_YEARS * YEAR

    @property
    def suits_trees(self) -> bool:
        return True

    def corrupt(self, scaled: Tensor, corruption: str, amount: float | None = None) -> Tensor:
        days = SHIFT_DAYS * torch.randn_like(scaled[:, :1])
        has_times = (scaled[:, 3:] > 0).to(days.dtype)
        return scaled + torch.cat(
            [days, days.round() / YEAR, days.round() / 7, days * has_times], 1
        )
