"""Recognise what a path holds, and read it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from viewfuse.data import Dataset
from viewfuse.errors import InputError, format_list, reading
from viewfuse.files import PREDICTIONS_HEADER, TABLE_SUFFIXES, list_files
from viewfuse.loading.arrays import read_arrays
from viewfuse.loading.folders import read_folders
from viewfuse.loading.image_sets import read_classics
from viewfuse.loading.manifest import read_manifest
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.rgbd_sets import read_sunrgbd, read_washington
from viewfuse.loading.table_folder import read_tables
from viewfuse.views import KINDS

# Each gets the path and the files below it, and returns None if they are not its kind.
READERS: list[Callable[[Path, list[Path], ReadRequest], Dataset | None]] = [
    read_arrays,
    read_manifest,
    read_classics,
    read_washington,
    read_sunrgbd,
    read_tables,
    read_folders,
]


def read(path: Path, request: ReadRequest | None = None) -> Dataset:
    request = request or ReadRequest()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if unknown := [kind for kind in request.settings.kinds.values() if kind not in KINDS]:
        raise InputError(
            f"setting data.kinds: {unknown[0]} is not one of {format_list(list(KINDS))}"
        )
    files = [f for f in (list_files(path) if path.is_dir() else []) if not _is_unwanted(f, request)]
    for reader in READERS:
        if (dataset := reader(path, files, request)) is not None:
            return keep_views(dataset, request.settings.only) if request.for_training else dataset
    raise InputError(
        f"{path}: is no data that viewfuse knows. Give a folder of images, meshes or CSV files, "
        "a CSV file, or a .mat or .npz file; unpack any archive first."
    )


def _is_unwanted(path: Path, request: ReadRequest) -> bool:
    """An ignored table, or predictions that were written into the data's folder."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    with reading(path, "a table", "Restore or remove it."), path.open("rb") as file:
        ours = file.read(len(PREDICTIONS_HEADER)) == PREDICTIONS_HEADER
    return ours or bool({path.stem, path.name} & set(request.settings.ignore))


def keep_views(dataset: Dataset, names: list[str]) -> Dataset:
    if unknown := [name for name in names if name not in dataset.views]:
        raise InputError(
            f"{dataset.source}: has no view {unknown[0]} (data.only); its views are "
            f"{format_list(list(dataset.views), 12)}"
        )
    return replace(dataset, views={name: dataset.views[name] for name in names or dataset.views})
