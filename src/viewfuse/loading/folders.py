"""Folders of images, colour and depth pairs, numbered views or meshes."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from viewfuse.data import Dataset, Texts, texts
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.files import is_table, natural_key, with_suffix
from viewfuse.formats.csv import RawTable
from viewfuse.formats.tables import tables_in
from viewfuse.loading.layout import (
    File,
    looks_like_rings,
    ring_place,
    take_folders,
    take_modalities,
)
from viewfuse.loading.manifest import from_table, path_titles
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.sidecars import with_sidecars
from viewfuse.loading.sides import take_sides
from viewfuse.loading.tables import read_table, without_blank_rows
from viewfuse.views import KINDS, sample_suffixes, usual_view_name

_UNSUPPORTED = {".heic", ".heif", ".avif", ".exr", ".dng", ".dcm", ".gltf", ".fbx", ".m4a", ".aac"}
_PAPERWORK = {"", ".txt", ".md", ".json", ".toml", ".mtl"}
Samples = dict[tuple[str, ...], dict[str, Any]]
"""From (split, folders..., name) to each view's file, or its list of them."""


def read_folders(root: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    if root.is_file():
        root, files = root.parent, [root]
    if not (sample_files := with_suffix(files, sample_suffixes())):
        return None
    return read_sample_files(root, sample_files, sorted(set(files) - set(sample_files)), request)


def read_sample_files(
    root: Path, sample_files: list[Path], files: list[Path], request: ReadRequest
) -> Dataset:
    """`files` are the others below `root`."""
    if unread := with_suffix(files, _UNSUPPORTED):
        raise InputError(f"{unread[0]}: is in a format that cannot be read. Convert or remove it.")
    table_files, notes, tables = list(filter(is_table, files)), [], []
    if others := [x for x in files if x.suffix.lower() not in _PAPERWORK and not is_table(x)]:
        notes.append(f"Left out {len(others)} files of other types, such as {others[0].name}.")
    if deeper := [file.relative_to(root) for file in table_files if file.parent != root]:
        notes.append(f"Left out the tables inside its folders: {format_list(deeper, 3)}.")
    for file in (file for file in table_files if file.parent == root):
        try:
            tables += [without_blank_rows(read_table(x, request)) for x in tables_in(file, notes)]
        except InputError as error:
            notes.append(f"Left out {error}")
    if len(tables) == 1 and (titles := path_titles(tables[0].cells)):
        is_flat = len({path.parent for path in sample_files}) == 1
        if is_flat or len(titles) > 1:
            return _from_manifest(tables[0], sample_files, request).with_notes(*notes)
    unclear = None
    if tables:
        try:
            for by_side in (False, True):  # a table may list the files, or else the objects
                bare = _read_samples(root, sample_files, request, False, [*notes], by_side)
                if joined := with_sidecars(bare, tables, request):
                    has_labels = joined.labels is not None
                    return joined if has_labels else replace(joined, labels=bare.labels)
        except UnclearLabel as error:
            unclear = error
        listed = format_list([Path(table.source).name for table in tables])
        notes.append(f"Left out {listed}, as no column gives the files' labels.")
    dataset = _read_samples(root, sample_files, request, request.for_training, notes, True)
    if unclear and len(dataset.classes) < 2:
        raise unclear
    return dataset


def _from_manifest(table: RawTable, sample_files: list[Path], request: ReadRequest) -> Dataset:
    dataset = from_table(table, request)
    unlisted = len(set(sample_files).difference(dataset.files()))
    note = f"Left out {unlisted} files that {Path(table.source).name} does not list."
    return dataset.with_notes(note) if unlisted else dataset


def _read_samples(
    root: Path,
    paths: list[Path],
    request: ReadRequest,
    has_classes: bool,
    notes: list[str],
    by_side: bool,
) -> Dataset:
    found = [File(path, list(path.parts[len(root.parts) : -1]), path.stem) for path in paths]
    take_folders(root, found, request, has_classes, notes)
    found = _take_file_types(found, request, notes)
    inside = [file for file in found if file.split]
    if request.for_training and 0 < len(inside) < len(found):
        strays = [file.path.relative_to(root) for file in found if not file.split]
        notes.append(
            f"Left out {len(strays)} files outside the split folders: {format_list(strays, 3)}."
        )
        found = inside
    found = take_modalities(found, notes)
    if by_side and usual_view_name(found[0].path) == "image":
        take_sides(found, request.settings.kinds, notes)
    samples = _samples(found, request, notes)
    keys = sorted(samples, key=lambda key: natural_key("/".join(key)))
    names = sorted(
        {name for views in samples.values() for name in views},
        key=lambda name: ("depth" in name, natural_key(name)),
    )
    if request.for_training and len(names) > 1 and max(map(len, samples.values())) == 1:
        raise InputError(f"{root}: no file of one view has a partner in another. Name them alike.")

    def id_of(key: tuple[str, ...]) -> str:
        single = next(iter(samples[key].values()))
        if len(names) == 1 and isinstance(single, Path):
            return single.relative_to(root).as_posix()
        return "/".join(filter(None, key))

    labels = texts(key[1] if len(key) > 2 else "" for key in keys)
    return Dataset(
        root,
        {n: request.view_data(n, [samples[key].get(n) for key in keys], notes) for n in names},
        labels=labels if labels.any() else None,
        ids=texts(map(id_of, keys)),
        groups=_groups(keys),
        splits=texts(key[0] or "train" for key in keys) if inside else None,
        notes=notes,
    )


def _take_file_types(found: list[File], request: ReadRequest, notes: list[str]) -> list[File]:
    """Files of several types, such as a.jpg and a.wav, are views if most pair up by name."""
    types = {
        suffix: usual_view_name(Path("a" + suffix)) for suffix in {x.path.suffix for x in found}
    }
    counts = Counter(types[file.path.suffix] for file in found)
    if len(counts) == 1 or any(file.view for file in found):
        return found
    names = {(file.split, *file.folders, file.stem) for file in found}
    known = counts.keys() & request.settings.kinds.keys()
    if len(known) > 1 or (len(names) < 0.75 * len(found) and "mesh" not in counts and not known):
        for file in found:
            file.view = types[file.path.suffix]
        return found
    chosen = "mesh" if "mesh" in counts else min(known, default=counts.most_common(1)[0][0])
    strays = [file.path.name for file in found if types[file.path.suffix] != chosen]
    what = "images, taken to be textures" if chosen == "mesh" else f"files such as {strays[0]}"
    notes.append(f"Left out {len(strays)} {what}.")
    return [file for file in found if types[file.path.suffix] == chosen]


def _samples(found: list[File], request: ReadRequest, notes: list[str]) -> Samples:
    kinds, members = request.settings.kinds, defaultdict(list)
    for file in found:
        members[file.view].append(file)
    only = next(iter(kinds.values())) if len(kinds) == len(members) == 1 else None
    samples: Samples = defaultdict(dict)
    for view, files in members.items():
        name = view or usual_view_name(files[0].path)
        are_images = usual_view_name(files[0].path) == "image"
        given_kind = kinds.get(name) or only
        if are_images and (KINDS[given_kind].has_slots if given_kind else looks_like_rings(files)):
            for file in sorted(files, key=ring_place):
                key = (file.split, *file.folders, ring_place(file)[1])
                samples[key].setdefault(name, []).append(file.path)
            if not given_kind:
                notes.append(
                    f"Numbered files such as {files[0].path.name} are read as views of one object. "
                    f"If they are not, set data.kinds.{name} to image."
                )
            continue
        stems = Counter((file.split, *file.folders, file.stem) for file in files)
        for file in files:
            key = (file.split, *file.folders, file.stem)
            pairs = len(members) > 1 and stems[key] == 1
            samples[key if pairs else (*key[:-1], file.path.name)][name] = file.path
    return samples


def _groups(keys: list[tuple[str, ...]]) -> Texts | None:
    """Several folders below each class are objects or patients, who may recur in other classes."""
    if len({key[:3] for key in keys if len(key) > 3}) < 2 * len({key[:2] for key in keys}):
        return None
    folders = [(key[0], key[2] if len(key) > 3 else "") for key in keys]
    # Each split may count its own folders from 1.
    return texts(
        f"{split}/{name}" if name.isdigit() and len(name) < 3 else name for split, name in folders
    )
