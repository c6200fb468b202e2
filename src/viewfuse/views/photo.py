"""Photographs and other ordinary images."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from viewfuse.data import ViewData, item_digest
from viewfuse.errors import InputError
from viewfuse.formats.image import Plane, as_mode, deep_pixels, is_tiff, plane_count, upright_image
from viewfuse.settings import Settings
from viewfuse.views.image_stacks import is_image_stack
from viewfuse.views.images import Images

MAX_PLANES = 32
JPEG_SUFFIXES = {".jpg", ".jpeg", ".jfif"}
DIGEST_SIDE = 128


def _planes(item: Any) -> int:
    """Of a file in a format that can hold several images."""
    if is_tiff(item) or (isinstance(item, Path) and item.suffix.lower() in (".gif", ".webp")):
        with suppress(InputError):  # a damaged file is named when all are checked
            return plane_count(item)
    return 1


class Photo(Images):
    kind: ClassVar[str] = "image"

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        if not is_image_stack(values):
            return isinstance(values, list)
        return bool(values.min() >= 0 and values.max() <= (1 if values.dtype.kind == "f" else 255))

    @classmethod
    def unpack(cls, name: str, data: ViewData, notes: list[str]) -> dict[str, ViewData]:
        """Each page or band of a TIFF file is a view, as each shows the sample in its own way."""
        items = data.values if data.needs_decoding else []
        counts = list(map(_planes, items))
        if moving := [x for x, n in zip(items, counts, strict=True) if n > 1 and not is_tiff(x)]:
            notes.append(
                f"Only the first frame is read of {len(moving)} files such as {moving[0]}."
            )
        counts = [count if is_tiff(x) else 1 for x, count in zip(items, counts, strict=True)]
        if (most := max(counts, default=1)) == 1:
            return {name: data}
        example = items[counts.index(most)]
        if most > MAX_PLANES:
            raise InputError(
                f"{example}: has {most} pages or bands, over the limit of {MAX_PLANES}. Save "
                "those that matter, or a projection of them."
            )
        notes.append(f"Files such as {example.name} have {most} pages or bands. Each is a view.")
        pairs, views = list(zip(items, counts, strict=True)), {name: data}
        for number in range(1, most):
            planes = [Plane(item, number) if number < count else None for item, count in pairs]
            views[f"{name}_{number + 1}"] = ViewData(cls.kind, planes)
        return views

    @classmethod
    def _kind_fields(cls, data: ViewData, settings: Settings) -> dict[str, Any]:
        grey = not data.needs_decoding and data.values.shape[3:] in ((), (1,))
        return {"channels": 1 if grey else 3}

    def checker(self, data: ViewData) -> Callable[[Any], int]:
        """The digest is of the pixels, whatever the format and the metadata."""
        suffixes = {getattr(item, "suffix", "").lower() for item in data.values if item is not None}
        side = DIGEST_SIDE if suffixes <= JPEG_SUFFIXES else None  # among themselves that will do

        def check(item: Any) -> int:
            if (values := deep_pixels(item)) is None:
                values = np.asarray(as_mode(upright_image(item, side), 3))
            return item_digest(values)

        return check
