"""Read mesh files and draw them. Nothing here imports torch, so `render` starts quickly."""

import codecs
import io
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from viewfuse.errors import InputError, reading
from viewfuse.formats.image import FIX

SUFFIXES = {".off", ".obj", ".stl", ".ply", ".glb"}
MAX_BYTES = 2**30
MAX_FACES = 20_000_000
Triangles = tuple[NDArray[np.float64], NDArray[np.int32]]
# Quarter turns, as modelling tools make them: the axes to take, and their signs.
_TO_Z_UP = {"x": ([2, 1, 0], [-1, 1, 1]), "y": ([0, 2, 1], [1, -1, 1]), "z": ([0, 1, 2], [1, 1, 1])}


def _read_off(content: bytes) -> Triangles:
    """Our own, since ModelNet's thousands of files take trimesh longer to read than us to draw."""
    content = re.sub(rb"#[^\r\n]*", b"", content) if b"#" in content else content
    header = re.match(rb"\W*[A-Z]*OFF\s*(\d+)\s+(\d+)[^\r\n]*", content, re.IGNORECASE)
    if header is None:
        raise ValueError("it does not begin with OFF and two counts")
    vertex_count, face_count = map(int, header.groups())
    lines = [line for line in content[header.end() :].splitlines() if line.strip()]
    if len(lines) < vertex_count + face_count or not vertex_count or not face_count:
        raise ValueError(f"{vertex_count} vertices and {face_count} faces, in {len(lines)} lines")
    vertices = np.loadtxt(lines[:vertex_count], usecols=(0, 1, 2), ndmin=2)
    lines = lines[vertex_count : vertex_count + face_count]
    faces = np.loadtxt(lines, np.int32, usecols=(0, 1, 2, 3), ndmin=2)
    fans = []
    for index in np.flatnonzero(faces[:, 0] > 3):
        corners = lines[index].split()[1 : faces[index, 0] + 1]
        fans += [(corners[0], *corners[i : i + 2]) for i in range(2, len(corners) - 1)]
    return vertices, np.vstack([faces[:, 1:], np.array(fans, np.int32).reshape(-1, 3)])


def _with_absolute_indices(content: bytes) -> bytes:
    """An OBJ face may count back from the vertices so far, which trimesh takes for all of them."""
    lines, vertices = content.splitlines(), 0
    for number, (kind, *cells) in enumerate(line.split() or [b""] for line in lines):
        vertices += kind == b"v"
        if kind == b"f":
            indices = (n if n > 0 else vertices + 1 + n for n in map(int, cells))
            lines[number] = b"f " + b" ".join(b"%d" % index for index in indices)
    return b"\n".join(lines)


def _read_with_trimesh(content: bytes, kind: str) -> Triangles:
    import trimesh

    if kind == "obj":
        # Only geometry matters. Dropping the rest also spares memory, and opens no other file.
        content = re.sub(rb"(?m)^(?![ \t]*[vf][ \t]).*\n?|/\S*", b"", content.replace(b"\\\n", b""))
        if re.search(rb"(?m)^[ \t]*f[ \t].*-", content):
            content = _with_absolute_indices(content)
    scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    parts = [scene.graph[node] for node in scene.graph.nodes_geometry]
    meshes = [(scene.geometry[name], pose) for pose, name in parts]
    meshes = [(mesh, pose) for mesh, pose in meshes if hasattr(mesh, "faces")]
    if not meshes:
        raise ValueError("it has no faces")
    if sum(len(mesh.faces) for mesh, _ in meshes) > MAX_FACES:
        raise ValueError(f"it has over {MAX_FACES:,} faces, the limit")
    vertices = [trimesh.transform_points(mesh.vertices, pose) for mesh, pose in meshes]
    starts = np.cumsum([0, *map(len, vertices)])
    faces = [mesh.faces + start for (mesh, _), start in zip(meshes, starts, strict=False)]
    return np.vstack(vertices), np.vstack(faces).astype(np.int32)


def read_mesh(path: Path, up: str | None = None) -> Triangles:
    """Vertices with +Z up, and triangles. GLB declares +Y up; the other formats are taken as +Z."""
    kind = path.suffix.lower()[1:]
    with reading(path, "a mesh", FIX), np.errstate(all="ignore"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of 1 GiB for a mesh. Simplify it.")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        vertices, faces = _read_off(content) if kind == "off" else _read_with_trimesh(content, kind)
        if faces.shape[1:] != (3,) or vertices.shape[1:] != (3,) or not len(faces):
            raise ValueError("it has no triangles")
        if faces.min() < 0 or faces.max() >= len(vertices):
            raise ValueError("a face names a vertex that is not there")
        used = np.zeros(len(vertices), dtype=bool)
        used[faces] = True
        vertices[~used] = vertices[faces[0, 0]]  # a stray vertex must not set the scale
        if not 0 < np.ptp(vertices, axis=0).max() < 1e150:
            raise ValueError("its size is zero or not finite")
    axes, signs = _TO_Z_UP[up or ("y" if kind == "glb" else "z")]
    return vertices[:, axes] * signs, np.ascontiguousarray(faces)


def render(
    path: Path, views: int = 12, size: int = 224, up: str | None = None
) -> NDArray[np.uint8]:
    """(views, size, size) grey images of a mesh file."""
    from viewfuse.formats.raster import draw_ring

    images = draw_ring(*read_mesh(path, up), views, size)
    if images.min() == 255:
        raise InputError(f"{path}: has no surface to draw, so its images are blank. {FIX}")
    return images
