"""Meshes, seen as a ring of renders."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from viewfuse.config import Config
from viewfuse.errors import reading
from viewfuse.storage import atomic, cache_path, digest, file_digest
from viewfuse.views.column import Column
from viewfuse.views.imagefile import FIX
from viewfuse.views.meshfile import render
from viewfuse.views.pictures import Bytes
from viewfuse.views.ring import Ring

RENDER_SIZE = 224  # smaller pictures are shrunk from this, which smooths their edges
RENDER_VERSION = 1  # raise it whenever the pictures change


def cached_render(path: Path, views: int, size: int, up: str | None) -> Bytes:
    """Keyed by the file's content and every setting, so that it is never stale."""
    with reading(path, "a mesh", FIX):
        key = digest(file_digest(path), path.suffix.lower(), views, size, up, RENDER_VERSION)
    cached = cache_path("renders", key, ".z")
    with suppress(OSError, zlib.error):
        return np.frombuffer(zlib.decompress(cached.read_bytes()), np.uint8).reshape(-1, size, size)
    pictures = render(path, views, size, up)
    # zlib's checksum catches a torn file, and a read-only cache only costs time.
    with suppress(OSError), atomic(cached, durable=False) as partial:
        partial.write_bytes(zlib.compress(pictures.tobytes(), 1))
    return pictures


class Mesh(Ring):
    kind: ClassVar[str] = "mesh"
    outside: ClassVar[str] = "render, as `viewfuse render` does, and resize; all zeros is missing"
    up: str | None = None

    @classmethod
    def _own_settings(cls, column: Column, config: Config) -> dict[str, Any]:
        return {"slots": config.mesh.views, "up": config.mesh.up, "channels": 1}

    @classmethod
    def native_size(cls, item: Any) -> int:
        return RENDER_SIZE

    def describe(self, column: Column, config: Config) -> str:
        return f"{self.slots} renders of {self.size} px, with {self.up or 'y (GLB) or z'} up"

    def decode(self, item: Any) -> Bytes:
        if isinstance(item, Path):
            item = cached_render(item, self.slots, max(self.size, RENDER_SIZE), self.up)
        return super().decode(item)
