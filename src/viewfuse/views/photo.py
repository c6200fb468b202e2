"""Photographs and other ordinary images."""

from typing import Any, ClassVar

from viewfuse.data import ViewData
from viewfuse.settings import Settings
from viewfuse.views.images import Images, is_image_stack


class Photo(Images):
    kind: ClassVar[str] = "image"

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        if not is_image_stack(values):
            return isinstance(values, list)
        return bool(values.min() >= 0 and values.max() <= (1 if values.dtype.kind == "f" else 255))

    @classmethod
    def _kind_fields(cls, data: ViewData, settings: Settings) -> dict[str, Any]:
        grey = not data.needs_decoding and data.values.shape[3:] in ((), (1,))
        return {"channels": 1 if grey else 3}
