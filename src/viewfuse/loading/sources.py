"""Recognise what a path holds, and read it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from viewfuse.data import Dataset
from viewfuse.errors import InputError, format_list
from viewfuse.files import TABLE_SUFFIXES, list_files, with_suffix
from viewfuse.loading.arrays import read_arrays
from viewfuse.loading.folders import read_folders
from viewfuse.loading.image_sets import read_classics
from viewfuse.loading.manifest import read_manifest
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.rgbd_sets import read_sunrgbd, read_washington
from viewfuse.loading.table_folder import read_tables
from viewfuse.ownership import is_job_folder, is_our_predictions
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
    files, notes = _users_files(path, request) if path.is_dir() else ([], [])
    for reader in READERS:
        if (dataset := reader(path, files, request)) is not None:
            ignored = request.ignored(dataset.views)
            request.refuse_unmatched_ignores(path)
            views = {name: data for name, data in dataset.views.items() if name not in ignored}
            return replace(dataset, views=views).with_notes(*notes)
    raise InputError(
        f"{path}: is no data that viewfuse knows. Give a folder of images, meshes or CSV files, "
        "a CSV file, or a .mat or .npz file; unpack any archive first."
    )


def _users_files(root: Path, request: ReadRequest) -> tuple[list[Path], list[str]]:
    """The files below `root`, less ignored tables and what viewfuse wrote there; and a note."""
    files, ours = list_files(root), list[Path]()
    folders = {folder for file in with_suffix(files, {".json"}) for folder in file.parents[:2]}
    for folder in sorted(folder for folder in folders if root in folder.parents):
        if is_job_folder(folder):
            ours.append(folder)
            files = [file for file in files if folder not in file.parents]
    tables = with_suffix(files, TABLE_SUFFIXES)
    ours += filter(is_our_predictions, tables)
    unwanted = {*ours, *(file for file in tables if request.ignored([file.stem, file.name]))}
    listed = format_list([path.relative_to(root) for path in ours])
    notes = [f"Left out {listed}, which viewfuse wrote."] if ours else []
    return [file for file in files if file not in unwanted], notes
