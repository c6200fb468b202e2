"""Small images of samples, for reports and contact sheets."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_SIDE, THUMBNAIL_SLOTS = 96, 4


def image_thumbnail(sample: NDArray[Any]) -> Image.Image:
    """The image, or a few of a ring's side by side. Depth shows its normals."""
    stack = sample.reshape(-1, *sample.shape[-3:])
    stack = stack[:: math.ceil(len(stack) / THUMBNAIL_SLOTS)]
    strip = np.hstack(list(stack))
    image = Image.fromarray(strip[..., 0] if strip.shape[2] == 1 else strip[..., :3].copy())
    small = len(strip) < THUMBNAIL_SIDE
    smoothing = Image.Resampling.NEAREST if small else Image.Resampling.LANCZOS
    return image.convert("RGB").resize((THUMBNAIL_SIDE * len(stack), THUMBNAIL_SIDE), smoothing)
