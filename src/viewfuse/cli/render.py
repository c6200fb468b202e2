"""`viewfuse render`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from viewfuse.cli import options as arg
from viewfuse.cli.options import option


def render(
    meshes: Annotated[Path, typer.Argument(help="An OFF, OBJ, STL, PLY or GLB file, or a folder.")],
    out: Annotated[Path, option("The folder to write to.", "DIR")],
    views: Annotated[int, option("Images per mesh. Default: 12.", "N", min=1, max=360)] = 12,
    size: Annotated[int, option("Their side. Default: 224.", "PX", min=8, max=2048)] = 224,
    up: Annotated[Literal["x", "y", "z"] | None, option("Default: y for GLB, else z.")] = None,
    skip_unreadable: arg.Skip = False,
    overwrite: arg.Overwrite = False,
) -> None:
    """Draw meshes as PNG files, one per mesh and view."""
    from viewfuse.cli.terminal import Terminal
    from viewfuse.workflows.render import plan_renders, write_renders

    progress = Terminal()
    stems = plan_renders(meshes, out, overwrite)
    count = write_renders(stems, views, size, up, skip_unreadable, progress)
    progress.status(f"Wrote {count * views:,} images of {count:,} meshes to {out}.")
