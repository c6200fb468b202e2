"""Open image files within the stated limits, and resize them."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from viewfuse.errors import InputError, reading

# Naming the formats keeps out those, such as EPS, that Pillow hands to another program.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
SUFFIXES = set(".png .jpg .jpeg .jfif .tif .tiff .bmp .webp .gif .ppm .pgm".split())
MAX_PIXELS = 120_000_000
FIX = "Replace or remove it, or pass --skip-unreadable."


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    with reading(path, "an image", FIX), Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(
                f"{path}: {image.width} x {image.height} pixels is over the limit of "
                f"{MAX_PIXELS // 10**6} megapixels. Shrink it."
            )
        yield image


def has_high_bit_depth(image: Image.Image) -> bool:
    """Whether its pixels are 16-bit, 32-bit or floating point."""
    return image.mode.startswith(("I", "F"))


def resized(image: Image.Image, size: int, how: str) -> Image.Image:
    if how == "cover":
        return ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)
    return image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3)


def as_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Pixels from an array. Floats that stay within 0 to 1 are taken to be on that scale."""
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = min(values.min(), 0), values.max()
    if low < 0 or not 1 < high <= 255:
        values = (values - low) * (255 / max(high - low, 1))
    return values.round().astype(np.uint8)


def read_image(item: Path | NDArray[Any], size: int, channels: int, how: str) -> NDArray[np.uint8]:
    """(size, size, channels) bytes, upright, with any transparency laid over white."""
    if isinstance(item, np.ndarray):
        pixels = as_bytes(item)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    else:
        with open_image(item) as image:
            image.draft(None, (size, size))  # a JPEG then decodes at a fraction of its size
            ImageOps.exif_transpose(image, in_place=True)
            image.load()
    if has_high_bit_depth(image):
        deep = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        image = Image.fromarray(as_bytes(deep / max(deep.max(), 1e-30)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    return np.asarray(resized(image, size, how)).reshape(size, size, channels)


def data_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def longer_side(item: Path | NDArray[Any]) -> int:
    if isinstance(item, np.ndarray):
        return max(item.shape[:2])
    with open_image(item) as image:
        return max(image.size)
