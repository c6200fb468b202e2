"""One scale of brightness for all of a view's 16-bit or floating-point images."""

import math
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from viewfuse.errors import InputError
from viewfuse.formats.image import Pixels, as_bytes, deep_pixels

Levels = tuple[float, float] | Literal["by type", "by image"]
"""The values that stand for black and for white. A view that saw only bytes in training goes "by
type". Runs of format 1 scale each image by its own maximum."""
BRIGHTEST = 0.999  # of an image's pixels, so that a hot one does not darken all


def fit_levels(items: list[Any]) -> Levels:
    """They are rounded outwards, so that another sample of the images would give the same."""
    extremes = []
    for item in items:
        with suppress(InputError):  # a damaged file is named when all are checked
            values = deep_pixels(item)
            if values is not None and values.dtype != np.uint8 and np.isfinite(values).any():
                finite = values[np.isfinite(values)].astype(np.float32)
                some = finite[:: max(len(finite) // 100_000, 1)]
                extremes.append(np.quantile(some, [1 - BRIGHTEST, BRIGHTEST]))
    if not extremes:
        return "by type"
    low, high = float(np.min(extremes)), float(np.max(extremes))
    if low >= 0 and 64 < high <= 255:  # bytes, in a wider type
        return (0.0, 255.0)
    step = 2.0 ** math.ceil(math.log2((high - low) or abs(high) or 1)) / 2
    return (math.floor(low / step) * step, math.ceil(high / step) * step + step * (low == high))


def to_bytes(values: Pixels, levels: Levels, is_file: bool) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return values
    if not isinstance(levels, str):
        return as_bytes(values, levels)
    finite = values[np.isfinite(values)]
    low, high = min(float(finite.min(initial=0)), 0), float(finite.max(initial=0))
    if levels == "by type" and values.dtype == np.uint16:
        return as_bytes(values, (0, 65535))
    if is_file:
        return as_bytes(values, (low, high if levels == "by image" and high > 0 else max(high, 1)))
    return as_bytes(values, (0, 255) if low == 0 and 1 < high <= 255 else (low, max(high, low + 1)))
