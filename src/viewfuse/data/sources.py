"""Recognise what a path holds, and read it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from viewfuse.data.arrays import read_arrays
from viewfuse.data.classics import read_classics
from viewfuse.data.dataset import Dataset, Request
from viewfuse.data.folders import read_folders
from viewfuse.data.listing import TABLE_SUFFIXES
from viewfuse.data.manifest import read_manifest
from viewfuse.data.rgbd import read_sunrgbd, read_washington
from viewfuse.data.tables import read_tables
from viewfuse.errors import InputError, reading, some
from viewfuse.files import PREDICTIONS_HEADER, list_files
from viewfuse.views.kinds import KINDS

# Each gets the path and the files below it, and returns None if they are not its kind.
READERS: list[Callable[[Path, list[Path], Request], Dataset | None]] = [
    read_arrays,
    read_manifest,
    read_classics,
    read_washington,
    read_sunrgbd,
    read_tables,
    read_folders,
]


def read(path: Path, request: Request | None = None) -> Dataset:
    request = request or Request()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if unknown := [kind for kind in request.options.kinds.values() if kind not in KINDS]:
        raise InputError(f"setting data.kinds: {unknown[0]} is not one of {some(list(KINDS))}")
    files = [f for f in (list_files(path) if path.is_dir() else []) if not _is_unwanted(f, request)]
    for reader in READERS:
        if (dataset := reader(path, files, request)) is not None:
            return keep_views(dataset, request.options.only) if request.needs_labels else dataset
    raise InputError(
        f"{path}: is no data that viewfuse knows. Give a folder of images, meshes or CSV files, "
        "a CSV file, or a .mat or .npz file; unpack any archive first."
    )


def _is_unwanted(path: Path, request: Request) -> bool:
    """An ignored table, or predictions that were written into the data's folder."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    with reading(path, "a table", "Restore or remove it."), path.open("rb") as file:
        ours = file.read(len(PREDICTIONS_HEADER)) == PREDICTIONS_HEADER
    return ours or bool({path.stem, path.name} & set(request.options.ignore))


def keep_views(dataset: Dataset, names: list[str]) -> Dataset:
    if unknown := [name for name in names if name not in dataset.views]:
        raise InputError(
            f"{dataset.source}: has no view {unknown[0]} (data.only); its views are "
            f"{some(list(dataset.views), 12)}"
        )
    return replace(dataset, views={name: dataset.views[name] for name in names or dataset.views})
