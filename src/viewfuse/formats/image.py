"""Open image files within the stated limits, and resize them."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps

from viewfuse.errors import InputError, reading

# Naming the formats keeps out those, such as EPS, that Pillow hands to another program.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
SUFFIXES = set(".png .jpg .jpeg .jfif .tif .tiff .bmp .webp .gif .ppm .pgm".split())
MAX_PIXELS = 120_000_000
FIX = "Replace or remove it, or pass --skip-unreadable."


Pixels = NDArray[Any]
"""(height, width), or (height, width, channels), in the file's own type."""


class Plane(NamedTuple):
    """One page or band of a TIFF file that has several."""

    path: Path
    number: int


def _path_of(item: Path | Plane) -> Path:
    return item.path if isinstance(item, Plane) else item


def _refuse_huge(path: Path, height: int, width: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path}: {width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} "
            "megapixels. Shrink it."
        )


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    with reading(path, "an image", FIX), Image.open(path, formats=FORMATS) as image:
        _refuse_huge(path, image.height, image.width)
        yield image


def is_tiff(item: object) -> bool:
    return isinstance(item, Path) and item.suffix.lower() in (".tif", ".tiff")


@contextmanager
def _tiff_planes(path: Path) -> Iterator[list[tuple[Any, int | None]]]:
    """Each plane's page, and its band there unless the page is one image. Previews are none."""
    import tifffile

    with reading(path, "an image", FIX), tifffile.TiffFile(path) as file:
        planes: list[tuple[Any, int | None]] = []
        pages: Any = file.pages
        for page in [page for page in pages if not page.is_reduced] or pages[:1]:
            bands = page.samplesperpixel
            _refuse_huge(path, page.imagelength * -(-bands // 4), page.imagewidth)
            has_alpha = any(page.extrasamples)  # 0 is a band of data, and the others are alpha
            colours = 1 if page.photometric < 2 else 4 if page.photometric == 5 else 3
            is_one_image = bands <= colours + has_alpha or bands == 3
            planes += [(page, None)] if is_one_image else [(page, band) for band in range(bands)]
        yield planes


def plane_count(path: Path) -> int:
    """A file's pages and bands, or its frames."""
    if is_tiff(path):
        with _tiff_planes(path) as planes:
            return len(planes)
    with open_image(path) as image:
        return getattr(image, "n_frames", 1)


def _read_tiff(path: Path, number: int) -> Pixels | None:
    """None for an ordinary page, whose palette, colours and orientation Pillow knows better."""
    with _tiff_planes(path) as planes:
        page, band = planes[number]
        if page.bitspersample <= 8 and band is None and number == 0:
            return None
        values = page.asarray()
        values = np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values
        return values if band is None else values[..., band]


def deep_pixels(item: Path | Plane | Pixels) -> Pixels | None:
    """All bits of an image that Pillow's bytes would not hold. None for any other file."""
    if isinstance(item, np.ndarray):
        return item
    if isinstance(item, Plane):
        return _read_tiff(item.path, item.number)
    if is_tiff(item):
        return _read_tiff(item, 0)
    with open_image(item) as image:
        if image.mode.startswith(("I", "F")):
            return np.asarray(ImageOps.exif_transpose(image))
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            import imagecodecs

            return imagecodecs.png_decode(item.read_bytes())
    return None


def upright_image(item: Path | Plane, draft_size: int | None = None) -> Image.Image:
    """For a file with no `deep_pixels`. A JPEG decodes faster if it need only be `draft_size`."""
    with open_image(_path_of(item)) as image:
        if draft_size:
            image.draft(None, (draft_size, draft_size))
        ImageOps.exif_transpose(image, in_place=True)
        image.load()
    return image


def resized(image: Image.Image, size: int, how: str) -> Image.Image:
    if how == "cover":
        return ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)
    return image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3)


def as_bytes(values: Pixels, levels: tuple[float, float]) -> NDArray[np.uint8]:
    """`levels` are the values that stand for black and for white."""
    low, high = levels
    values = np.nan_to_num(values.astype(np.float32), nan=low, posinf=low, neginf=low)
    return ((values - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)


def as_mode(image: Image.Image, channels: int) -> Image.Image:
    """Grey or RGB, with any transparency laid over white."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert(mode)


def data_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def longer_side(item: Path | Plane | Pixels) -> int:
    if isinstance(item, np.ndarray):
        return max(item.shape[:2])
    if is_tiff(path := _path_of(item)):
        with _tiff_planes(path) as planes:
            return max(planes[0][0].imagelength, planes[0][0].imagewidth)
    with open_image(path) as image:
        return max(image.size)
