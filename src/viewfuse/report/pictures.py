"""Small pictures of stored samples."""

import base64
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

TILE = 96
RING_TILES = 4


def tiles(sample: NDArray[Any]) -> Image.Image:
    """A picture, or a few of a ring's side by side. Depth shows its normals."""
    stack = sample[:: -(-len(sample) // RING_TILES)] if sample.ndim == 4 else sample[None]
    strip = np.hstack(list(stack))
    image = Image.fromarray(strip[..., 0] if strip.shape[2] == 1 else strip[..., :3].copy())
    smoothing = Image.Resampling.NEAREST if image.height < TILE else Image.Resampling.LANCZOS
    return image.convert("RGB").resize((TILE * len(stack), TILE), smoothing)


def thumbnail(sample: NDArray[Any]) -> str:
    """A data URL."""
    buffer = io.BytesIO()
    tiles(sample).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def contact_sheet(samples: list[tuple[str, list[NDArray[Any]]]]) -> Image.Image:
    """A grid of samples, each with its views side by side under its caption."""
    strips = [np.hstack([np.asarray(tiles(view)) for view in views]) for _, views in samples]
    width, height = strips[0].shape[1] + 8, TILE + 24
    across = min(max(1200 // width, 1), len(samples))
    sheet = Image.new("RGB", (across * width, -(-len(samples) // across) * height), "white")
    for place, ((caption, _), strip) in enumerate(zip(samples, strips, strict=True)):
        left, top = place % across * width + 4, place // across * height
        ImageDraw.Draw(sheet).text((left, top + 4), caption[: width // 7], "black", font_size=12)
        sheet.paste(Image.fromarray(strip), (left, top + 20))
    return sheet
