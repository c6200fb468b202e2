"""Sensor series: an array of all samples, or an array or file for each, of any length."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from viewfuse.data import Rows, ViewData, first_path
from viewfuse.errors import InputError, format_list, reading, warn
from viewfuse.formats.series import channel_titles, read_series
from viewfuse.formats.titles import match_titles
from viewfuse.models.spectra import band_energies, block_means
from viewfuse.settings import Settings
from viewfuse.views.signal import MAX_STEPS, SAMPLED_FILES, Signal, usual_length

MIN_STEPS, MAX_CHANNELS = 10, 1024
ELONGATED = 3  # time is at least this many times as long as the channels, unlike an image's side
BANDS = 6


def _is_elongated(shape: tuple[int, ...]) -> bool:
    return max(shape) >= max(MIN_STEPS, ELONGATED * min(shape) if len(shape) == 2 else 0)


def _opened(item: Any) -> Any:
    values = read_series(item) if isinstance(item, Path) else item
    if not 1 <= values.ndim <= 2 or not values.size:
        source = item if isinstance(item, Path) else "a sample"
        raise InputError(
            f"{source}: must hold numbers by channel and time, but has the shape "
            f"{values.shape}. Mend it, or remove the sample."
        )
    return values


def _has_time_first(samples: list[Any]) -> bool:
    """Time is the axis whose length varies, or else the longer one."""
    shapes = np.array([x.shape for x in samples if x.ndim == 2] or [(1, 2)])
    varies = np.ptp(shapes, axis=0) > 0
    is_first = varies[0] if varies.sum() == 1 else shapes[0, 0] > shapes[0, 1]
    return bool(is_first)


class TimeSeries(Signal):
    kind: ClassVar[str] = "series"
    usual_name: ClassVar[str] = "series"
    suffixes: ClassVar[set[str]] = {".npy"}
    reads_tables: ClassVar[bool] = True
    caller_steps: ClassVar[str] = "lay out as (channels, steps), fill gaps, and pad with NaN"
    time_first: bool
    names: list[str] | None
    """Of the channels, where the samples are tables."""
    unused: list[str]
    stride: int
    """Above 1, each step is so many moments: every channel's mean, then its bands' energies."""

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        if isinstance(values, np.ndarray):
            return values.ndim == 3 and _is_elongated(values.shape[1:])
        if first_path(values).suffix.lower() in (".npy", ".csv", ".tsv"):
            return True
        first = next((x for x in values if x is not None), None) if type(values) is list else None
        return isinstance(first, np.ndarray) and first.ndim <= 2

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        if isinstance(values, list):
            return values
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)
        return [None if np.isnan(sample).all() else sample for sample in array]

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        rows, samples = rows[data.present[rows]], []
        for row in rows[:: len(rows) // SAMPLED_FILES + 1]:
            with suppress(InputError):  # a damaged file is named when all are checked
                samples.append(_opened(data.values[row]))
        samples = samples or [np.zeros(1)]
        names, others = None, []
        if tables := [sample for sample in samples if isinstance(sample, pd.DataFrame)]:
            if not (names := channel_titles(tables)):
                raise InputError(
                    f"view {name}: its files hold no numbers that vary, but for clocks"
                )
            others = [title for title in tables[0].columns if title not in names]
            samples = [table.reindex(columns=names) for table in tables]
        axis = "first" if tables else settings.series.time_axis
        time_first = axis == "first" if axis else _has_time_first(samples)
        shapes = [(1, len(x)) if x.ndim == 1 else x.shape[:: 1 - 2 * time_first] for x in samples]
        channels, length = shapes[0][0], usual_length([shape[1] for shape in shapes])
        if channels > MAX_CHANNELS:
            raise InputError(
                f"view {name} has {channels:,} channels, over the limit of {MAX_CHANNELS:,}. If "
                f"it is no series, set data.kinds.{name} to features."
            )
        stride = 1 if length <= MAX_STEPS else max(math.ceil(length / MAX_STEPS), 2 * BANDS)
        return cls(
            name=name,
            channels=channels if stride == 1 else channels * (1 + BANDS),
            steps=math.ceil(length / stride),
            time_first=time_first,
            names=names,
            unused=others,
            stride=stride,
        )

    @property
    def sensors(self) -> int:
        """How many channels a sample has as it is given."""
        return self.channels if self.stride == 1 else self.channels // (1 + BANDS)

    def _by_channel(self, item: Any) -> NDArray[Any]:
        values, source = _opened(item), item if isinstance(item, Path) else f"view {self.name}"
        if isinstance(values, pd.DataFrame):
            found = match_titles(self.names or [], values)
            if lacking := [name for name in self.names or [] if name not in found]:
                raise InputError(f"{source}: lacks the channels {format_list(lacking)}. Add them.")
            values = values[[found[name] for name in self.names] if self.names else list(values)].T
        elif values.ndim == 2 and self.time_first:
            values = values.T
        with reading(source, "a series", "Mend it, or remove the sample."):
            if np.isinf(series := np.atleast_2d(np.asarray(values, float))).any():
                raise ValueError("it holds an infinite value")
        if len(series) != self.sensors:
            raise InputError(
                f"{source}: has {len(series)} channels, where the model reads {self.sensors}. Lay "
                f"each sample out as {self._axes()}."
            )
        return series

    def _axes(self) -> str:
        return "(time, channels)" if self.time_first else "(channels, time)"

    def decode(self, item: Any) -> NDArray[Any]:
        """NaN at the end is padding. Other gaps are bridged by straight lines."""
        series = self._by_channel(item)
        if (is_gap := np.isnan(series)).any():
            if is_gap.all(1).any():
                warn(f"Some samples of {self.name} have an empty channel, which counts as flat.")
            end = series.shape[1] - int(is_gap.all(0)[::-1].argmin())
            series = (
                pd.DataFrame(series[:, :end].T).interpolate(limit_direction="both").to_numpy().T
            )
        if self.stride > 1:
            bands = [band_energies(x, 2 * self.stride, self.stride, BANDS, 0.05) for x in series]
            series = np.vstack([block_means(series, self.stride), np.log(np.vstack(bands) + 1e-20)])
        return self.padded(series)

    def describe(self, data: ViewData, settings: Settings) -> str:
        return (
            f"{self.sensors} channels, up to {self.steps * self.stride:,} steps, as {self._axes()}"
        )

    def notes_on_data(self, data: ViewData, settings: Settings) -> list[str]:
        if self.names:
            note = f"Each file of {self.name} is a series of {format_list(self.names, 12)}."
            unused = f" Left out, as clocks, constants or text: {format_list(self.unused)}."
            return [note + (unused if self.unused else "")]
        if settings.series.time_axis:
            return []
        return [
            f"View {self.name} is read as a series: {self.describe(data, settings)}. To change "
            f"that, set series.time_axis, or data.kinds.{self.name} to features or image."
        ]
