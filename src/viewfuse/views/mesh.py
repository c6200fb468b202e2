"""Meshes, seen as a ring of renders."""

import zlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from viewfuse import cache
from viewfuse.data import ViewData, first_path
from viewfuse.errors import reading
from viewfuse.formats.image import FIX
from viewfuse.formats.mesh import SUFFIXES, render
from viewfuse.settings import Settings
from viewfuse.storage import digest, file_digest
from viewfuse.views.images import Bytes
from viewfuse.views.ring import Ring

RENDER_SIZE = 224  # smaller images are shrunk from this, which smooths their edges
RENDER_VERSION = 1  # raise it whenever the images change


def cached_render(path: Path, views: int, size: int, up: str | None) -> Bytes:
    """Keyed by the file's content and every setting, so that it is never stale."""
    with reading(path, "a mesh", FIX):
        key = digest(file_digest(path), path.suffix.lower(), views, size, up, RENDER_VERSION)
    if packed := cache.recall([key]).get(key):
        return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, size, size)
    images = render(path, views, size, up)
    cache.store({key: zlib.compress(images.tobytes(), 1)})
    return images


class Mesh(Ring):
    kind: ClassVar[str] = "mesh"
    description: ClassVar[str] = "renders of meshes"
    usual_name: ClassVar[str] = "mesh"
    suffixes: ClassVar[set[str]] = SUFFIXES
    caller_steps: ClassVar[str] = "render, as `viewfuse render` does, and resize; zeros are missing"
    up: str | None = None

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        return first_path(values).suffix.lower() in SUFFIXES

    @classmethod
    def _kind_fields(cls, data: ViewData, settings: Settings) -> dict[str, Any]:
        return {"slots": settings.mesh.view_count, "up": settings.mesh.up, "channels": 1}

    def accepts(self, kind: str) -> bool:
        return kind in (self.kind, Ring.kind)  # its renders may come ready-made

    @classmethod
    def native_size(cls, item: Any) -> int:
        return RENDER_SIZE

    def describe(self, data: ViewData, settings: Settings) -> str:
        return f"{self.slots} renders of {self.size} px, with {self.up or 'y (GLB) or z'} up"

    def decode(self, item: Any) -> Bytes:
        if isinstance(item, Path):
            item = cached_render(item, self.slots, max(self.size, RENDER_SIZE), self.up)
        return super().decode(item)
