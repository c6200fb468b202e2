"""Write meshes' renders as PNG files."""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from viewfuse.errors import InputError, warn
from viewfuse.files import list_files, with_suffix
from viewfuse.formats.mesh import SUFFIXES, render
from viewfuse.progress import Progress
from viewfuse.storage import atomic

RUN_LENGTHS = 3  # zlib's Z_RLE, which suits flat shades and is its fastest strategy


def _image_path(stem: Path, view: int) -> Path:
    return stem.with_name(f"{stem.name}_v{view + 1:03}.png")


def plan_renders(source: Path, out: Path, overwrite: bool) -> dict[Path, Path]:
    """Each mesh, and what its images' paths begin with. Class folders carry over."""
    root, files = (source, list_files(source)) if source.is_dir() else (source.parent, [source])
    if not source.exists() or not (meshes := with_suffix(files, SUFFIXES)):
        raise InputError(f"{source}: holds no OFF, OBJ, STL, PLY or GLB file. Check the path.")
    stems = Counter(mesh.with_suffix("") for mesh in meshes)
    plan = {}
    for mesh in meshes:  # a suffix stays only where it tells two meshes apart
        stem = mesh if stems[mesh.with_suffix("")] > 1 else mesh.with_suffix("")
        plan[mesh] = out / stem.relative_to(root)
    numbered = re.compile(r"(.*)_v\d{3}\.png")
    names, present = set(map(str, plan.values())), out.rglob("*.png")
    taken = (path for path in present if (m := numbered.fullmatch(str(path))) and m[1] in names)
    if not overwrite and (first := next(taken, None)):
        raise InputError(f"{first}: already exists. Pass --overwrite, or choose another --out.")
    return plan


def write_renders(
    plan: dict[Path, Path], views: int, size: int, up: str | None, skip: bool, progress: Progress
) -> int:
    """Returns how many meshes were drawn."""

    def draw(mesh: Path) -> bool:
        try:
            images = render(mesh, views, size, up)
        except InputError as error:
            if not skip:
                raise
            warn(f"Skipped {error}")
            return False
        for view, image in enumerate(images):
            with atomic(_image_path(plan[mesh], view), durable=False) as partial:
                Image.fromarray(image).save(partial, compress_level=1, compress_type=RUN_LENGTHS)
        surplus = views  # an earlier, longer ring would else look like part of this one
        while (old := _image_path(plan[mesh], surplus)).exists():
            old.unlink()
            surplus += 1
        return True

    drawn = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress.task("Drawing", len(plan)) as advance:
        for done in pool.map(draw, plan):
            drawn += done
            advance(1)
    return drawn
