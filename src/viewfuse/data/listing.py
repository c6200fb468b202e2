"""Tell what kind of view some files hold."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from viewfuse.data.dataset import Request
from viewfuse.errors import InputError
from viewfuse.views import imagefile, meshfile
from viewfuse.views.column import Column, files_of

TABLE_SUFFIXES = {".csv", ".tsv"}
PICTURE_SUFFIXES = imagefile.SUFFIXES | meshfile.SUFFIXES


def picture_column(name: str, items: list[Any], request: Request, notes: list[str]) -> Column:
    """A view of files, of the kind that they look like unless the settings say otherwise."""
    kind = request.options.kinds.get(name) or _guess_kind(name, items, notes)
    if kind == "ring":
        items = [[item] if isinstance(item, Path) else item for item in items]
    return Column(kind, items)


def _guess_kind(name: str, items: list[Any], notes: list[str]) -> str:
    if any(isinstance(item, list) for item in items):
        return "ring"
    for path in (path for item in items for path in files_of(item)):
        if path.suffix.lower() in meshfile.SUFFIXES:
            return "mesh"
        with suppress(InputError), imagefile.open_image(path) as image:
            if "depth" not in name.casefold():
                return _unnamed_kind(name, image, notes)
            if imagefile.is_deep(image):
                return "depth"
            if np.ptp(np.asarray(image.convert("RGB")), axis=2).any():
                notes.append(f"View {name} is colourised depth, so it is read as ordinary images.")
                return "image"
            notes.append(
                f"View {name} has 8-bit depth, which is coarse; 16-bit files would be better."
            )
            return "depth"
    return "image"


def _unnamed_kind(name: str, image: Image.Image, notes: list[str]) -> str:
    if not imagefile.is_deep(image):
        return "image"
    # Depth cameras write 16-bit PNG; microscopes and scanners write 16-bit TIFF.
    scanned = image.format == "TIFF" and image.mode != "F"
    kind, other = ("image", "depth") if scanned else ("depth", "image")
    notes.append(
        f"View {name} has deep grey pixels, and is read as {kind}. If that is wrong, pass "
        f"--set data.kinds.{name}={other}."
    )
    return kind
