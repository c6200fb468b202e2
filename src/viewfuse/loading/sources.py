"""Recognise what a path holds, and read it."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.files import is_table, list_files, with_suffix
from viewfuse.loading.arrays import read_arrays
from viewfuse.loading.folders import read_folders
from viewfuse.loading.image_sets import read_classics
from viewfuse.loading.manifest import read_manifest
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.rgbd_sets import read_sunrgbd, read_washington
from viewfuse.loading.series_folder import read_series_folder
from viewfuse.loading.single_cell import read_single_cell
from viewfuse.loading.table_folder import read_frames, read_tables
from viewfuse.ownership import is_job_folder, is_ours, looks_like_predictions
from viewfuse.views import KINDS

# Each gets the path and the files below it, and returns None if they are not its kind.
READERS: list[Callable[[Path, list[Path], ReadRequest], Dataset | None]] = [
    read_arrays,
    read_single_cell,
    read_series_folder,
    read_manifest,
    read_classics,
    read_washington,
    read_sunrgbd,
    read_tables,
    read_folders,
]


Source = Path | pd.DataFrame | Mapping[str, pd.DataFrame]


def read(path: Source, request: ReadRequest | None = None) -> Dataset:
    """Data frames are read as a table, or a folder of tables, would be."""
    request = request or ReadRequest()
    if unknown := [kind for kind in request.settings.kinds.values() if kind not in KINDS]:
        raise InputError(
            f"setting data.kinds: {unknown[0]} is not one of {format_list(list(KINDS))}"
        )
    if not isinstance(path, Path):
        return _without_ignored(read_frames(path, request), request)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    files, outputs = _users_files(path, request) if path.is_dir() else ([], [])
    # Predictions from elsewhere cannot be proved ours, and may be all the labels that there are.
    doubtful = [file for file in outputs if file.is_file() and not is_ours(file)]
    with suppress(UnclearLabel) if doubtful else nullcontext():
        dataset = _read_files(path, files, request)
        if dataset.labels is not None or not (doubtful and request.for_training):
            listed = format_list([output.relative_to(path) for output in outputs])
            notes = [f"Left out, as the output of viewfuse: {listed}."] if outputs else []
            return dataset.with_notes(*notes)
    return _read_files(path, [*files, *doubtful], request)


def _without_ignored(dataset: Dataset, request: ReadRequest) -> Dataset:
    ignored = request.ignored(dataset.views)
    request.refuse_unmatched_ignores(dataset.source)
    return replace(dataset, views={n: x for n, x in dataset.views.items() if n not in ignored})


def _read_files(path: Path, files: list[Path], request: ReadRequest) -> Dataset:
    for reader in READERS:
        if (dataset := reader(path, files, request)) is not None:
            return _without_ignored(dataset, request)
    raise InputError(
        f"{path}: is no data that viewfuse knows. Give a folder of images, sounds, meshes or "
        "tables; a table; or a .mat, .npz, .h5ad or .h5mu file. Unpack any archive first."
    )


def _users_files(root: Path, request: ReadRequest) -> tuple[list[Path], list[Path]]:
    """The files below `root`, less ignored tables; and apart, the runs and predictions there."""
    files, outputs = list_files(root), list[Path]()
    folders = {folder for file in with_suffix(files, {".json"}) for folder in file.parents[:2]}
    for folder in sorted(folder for folder in folders if root in folder.parents):
        if is_job_folder(folder):
            outputs.append(folder)
            files = [file for file in files if folder not in file.parents]
    tables = list(filter(is_table, files))
    ignored = {file for file in tables if request.ignored([file.stem, file.name])}
    outputs += [file for file in tables if file not in ignored and looks_like_predictions(file)]
    return [file for file in files if file not in ignored and file not in outputs], outputs
