"""The contact sheet that `inspect` draws."""

import math

import numpy as np
from PIL import Image, ImageDraw

SHEET_WIDTH, MARGIN, CAPTION_HEIGHT, LETTER_WIDTH = 1200, 4, 20, 7


def contact_sheet(samples: list[tuple[str, list[Image.Image]]]) -> Image.Image:
    """A grid of samples, each with its views' thumbnails side by side under its caption."""
    strips = [np.hstack([np.asarray(image) for image in images]) for _, images in samples]
    width, height = strips[0].shape[1] + 2 * MARGIN, len(strips[0]) + CAPTION_HEIGHT + MARGIN
    across = min(max(SHEET_WIDTH // width, 1), len(samples))
    sheet = Image.new("RGB", (across * width, math.ceil(len(samples) / across) * height), "white")
    for index, ((caption, _), strip) in enumerate(zip(samples, strips, strict=True)):
        left, top = index % across * width + MARGIN, index // across * height
        text = caption[: width // LETTER_WIDTH]
        ImageDraw.Draw(sheet).text((left, top + MARGIN), text, "black", font_size=12)
        sheet.paste(Image.fromarray(strip), (left, top + CAPTION_HEIGHT))
    return sheet
