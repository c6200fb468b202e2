"""Photographs and other ordinary images."""

from typing import Any, ClassVar

from viewfuse.config import Config
from viewfuse.views.column import Column
from viewfuse.views.imagefile import longer_side, read_picture
from viewfuse.views.pictures import Bytes, Pictures


class Photo(Pictures):
    kind: ClassVar[str] = "image"

    @classmethod
    def _own_settings(cls, column: Column, config: Config) -> dict[str, Any]:
        grey = not column.in_files and column.values.shape[3:] in ((), (1,))
        return {"channels": 1 if grey else 3}

    @classmethod
    def native_size(cls, item: Any) -> int:
        return longer_side(item)

    def decode(self, item: Any) -> Bytes:
        return read_picture(item, self.size, self.channels, self.resize)
