"""Recognise an array as a stack of images, whichever way its channels lie."""

from typing import Any

import numpy as np

MIN_SIDE = 8  # an array with a shorter axis is taken for features, not for images


def channels_last(stack: Any) -> Any:
    if stack.ndim == 4 and stack.shape[1] in (1, 3) and stack.shape[3] not in (1, 3):
        return stack.transpose(0, 2, 3, 1)
    return stack[..., None] if stack.ndim == 3 else stack


def is_image_stack(values: Any) -> bool:
    shape: tuple[int, ...] = channels_last(values).shape if isinstance(values, np.ndarray) else ()
    return len(shape) == 4 and shape[3] in (1, 3) and min(shape[1:3]) >= MIN_SIDE
