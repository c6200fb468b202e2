"""A signal as the energy in bands of frequency over time."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

FRAMES_AT_ONCE = 4096


@cache
def _triangles(window: int, bands: int, knee: float) -> NDArray[np.float32]:
    """(frequencies, bands) filters. They are even below the `knee`, and widen above it."""
    warped = np.log1p(np.fft.rfftfreq(window) / knee)
    places = warped[:, None] / warped[-1] * (bands + 1)
    return (1 - np.abs(places - np.arange(1, bands + 1))).clip(0).astype(np.float32)


def band_energies(
    signal: NDArray[Any], window: int, hop: int, bands: int, knee: float
) -> NDArray[Any]:
    """(bands, frames) for a (time,) signal. A `knee` of 700 Hz over the rate gives mel bands."""
    padded = np.pad(signal - signal.mean(), (window // 2, window - window // 2 - 1))
    frames, taper = (
        sliding_window_view(padded, window)[::hop],
        np.hanning(window).astype(np.float32),
    )
    parts = [
        np.abs(np.fft.rfft(frames[start : start + FRAMES_AT_ONCE] * taper)) ** 2
        @ _triangles(window, bands, knee)
        for start in range(0, len(frames), FRAMES_AT_ONCE)
    ]
    return np.concatenate(parts).T / window


def block_means(series: NDArray[Any], size: int) -> NDArray[Any]:
    """(channels, time) to the means over each `size` steps."""
    starts = np.arange(0, series.shape[1], size)
    return np.add.reduceat(series, starts, 1) / np.diff([*starts, series.shape[1]])
