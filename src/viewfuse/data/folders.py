"""Folders of images, colour and depth pairs, numbered views or meshes."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from viewfuse.data.dataset import SPLIT_NAMES, Dataset, Request, texts
from viewfuse.data.listing import TABLE_SUFFIXES, picture_column
from viewfuse.data.manifest import from_table, path_titles
from viewfuse.data.roles import choose_label, describe_samples, is_reserved
from viewfuse.data.sheets import read_sheet
from viewfuse.errors import InputError
from viewfuse.files import natural, with_suffix
from viewfuse.views import imagefile, meshfile

_VIEW_FOLDER = re.compile(
    r"rgb|colou?r|depth|images?|mesh(es)?|ir|nir|infrared|thermal|normals?|left|right|front|back"
    r"|side|top|(view|cam|camera)[_ -]?\w{1,2}"
)
_MODALITY = re.compile(r"(?<![a-z])(rgb|colou?r|depth|mask)(?:crop)?(?![a-z])|(?<![a-z])crop$")
_NUMBERED = re.compile(r"(.*?)(\d+)\D*")
_VIEW_MARK = re.compile(r".*(?<![a-z])(v|view|angle|cam|camera)[_ -]?")
LARGEST_RING = 120
_UNSUPPORTED = {".heic", ".heif", ".avif", ".exr", ".dng", ".dcm", ".gltf", ".fbx"}


@dataclass
class _File:
    path: Path
    folders: list[str]
    stem: str
    split: str = ""
    view: str = ""


def read_folders(root: Path, files: list[Path], request: Request) -> Dataset | None:
    if root.is_file():
        root, files = root.parent, [root]
    meshes, images = with_suffix(files, meshfile.SUFFIXES), with_suffix(files, imagefile.SUFFIXES)
    if not meshes and not images:
        return None
    notes: list[str] = []
    sheets = [sheet for sheet in with_suffix(files, TABLE_SUFFIXES) if sheet.parent == root]
    found = [_File(p, list(p.parts[len(root.parts) : -1]), p.stem) for p in [*meshes, *images]]
    if len(sheets) == 1:
        table = read_sheet(sheets[0], request.options, lambda t: is_reserved(t, request.options))
        table = table.dropna(how="all").reset_index(drop=True)
        if path_titles(table) and len({tuple(file.folders) for file in found}) == 1:
            return from_table(sheets[0], table, request)
    _take_view_folders(root, found, request, classes_in_folders=len(sheets) != 1)
    if meshes and images and not any(file.view for file in found):
        notes.append(f"Left out {len(images)} images, taken to be the meshes' textures.")
        found = [file for file in found if file.path.suffix.lower() in meshfile.SUFFIXES]
    found = _take_modalities(found, notes)
    dataset = _assemble(root, found, request, notes)
    if unread := with_suffix(files, _UNSUPPORTED):
        raise InputError(f"{unread[0]}: is in a format that cannot be read. Convert or remove it.")
    if dataset.labels is None and len(sheets) == 1:
        return _label_from_table(dataset, sheets[0], table, request)
    return dataset


def _take_splits(found: list[_File]) -> None:
    """A folder named train is a split only beside others like it: it may also be a class."""
    for level in range(3):
        deep = [file for file in found if len(file.folders) > level]
        if deep and all(file.folders[level].casefold() in SPLIT_NAMES for file in deep):
            for file in deep:
                file.split = SPLIT_NAMES[file.folders.pop(level).casefold()]
            return


def _take_view_folders(
    root: Path, found: list[_File], request: Request, classes_in_folders: bool
) -> None:
    """Find the level of folders, if any, whose members hold the same file names."""
    _take_splits(found)
    while all(file.folders for file in found) and len({file.folders[0] for file in found}) == 1:
        if found[0].folders[0].casefold() in request.options.kinds or (
            request.needs_labels and classes_in_folders and len(found[0].folders) == 1
        ):
            break
        for file in found:  # the one folder that an archive unpacks to
            file.folders.pop(0)
        if not any(file.split for file in found):
            _take_splits(found)
    depth = min(len(file.folders) for file in found)
    told = {name.casefold() for name in (*request.options.views, *request.options.kinds)}
    named, alike = [], []
    for level in range(depth):
        names = {file.folders[level].casefold() for file in found}
        places = Counter(
            (f.split, *f.folders[:level], *f.folders[level + 1 :], _without_modality(f.stem))
            for f in found
        )
        matched = 2 * sum(count > 1 for count in places.values()) > len(places)
        spare = depth > 1 or not (classes_in_folders and request.needs_labels)
        if names <= told or (spare and matched and all(map(_VIEW_FOLDER.fullmatch, names))):
            named.append(level)
        elif spare and matched and not told and not any(re.search(r"\d$", name) for name in names):
            alike += [] if _are_objects(found, level) else [level]
    if not named and len(alike) > 1:
        raise InputError(
            f"{root}: file names repeat at two levels of folders, so either could be the views. "
            'Name the views in [data.kinds], as in front = "image".'
        )
    for level in (named or alike)[:1]:
        for file in found:
            file.view, file.stem = file.folders.pop(level).casefold(), _without_modality(file.stem)


def _are_objects(found: list[_File], level: int) -> bool:
    """Whether the folders below `level` each hold one object's view1, view2 and so on."""
    keys = [_ring_key(file) for file in found]
    marked = all(key and _VIEW_MARK.fullmatch(key[1].lower()) for key in keys)
    return marked and len(found[0].folders) == level + 2 == 2


def _without_modality(stem: str) -> str:
    marks = list(_MODALITY.finditer(stem.lower()))
    if not marks:
        return stem
    start, end = marks[-1].span()
    return "_".join(filter(None, [stem[:start].rstrip("_-. "), stem[end:].lstrip("_-. ")]))


def _take_modalities(found: list[_File], notes: list[str]) -> list[_File]:
    """Pair files whose names differ by a word such as rgb or depth."""
    marks = [_MODALITY.findall(file.stem.lower())[-1:] for file in found]
    if any(file.view for file in found) or ["depth"] not in marks:
        return found
    for file, mark in zip(found, marks, strict=True):
        file.view = mark[0] if mark in (["depth"], ["mask"]) else "rgb"
        file.stem = _without_modality(file.stem)
    if masks := marks.count(["mask"]):
        notes.append(f"Left out {masks} masks.")
    return [file for file in found if file.view != "mask"]


def _ring_key(file: _File) -> tuple[tuple[str, ...], str, int] | None:
    """The last run of digits numbers the view, and what comes before names the object."""
    match = _NUMBERED.fullmatch(file.stem)
    return match and ((file.split, file.view, *file.folders), match[1], int(match[2]))


def _looks_like_rings(found: list[_File]) -> bool:
    """Objects share one run of view numbers, and are named by more than their class."""
    numbers = defaultdict(list)
    for file in found:
        if (key := _ring_key(file)) is None or file.path.suffix.lower() in meshfile.SUFFIXES:
            return False
        numbers[key[:2]].append(key[2])
    usual, count = Counter(tuple(sorted(own)) for own in numbers.values()).most_common(1)[0]
    steps = {b - a for a, b in pairwise(usual)}
    if not (2 <= len(usual) <= LARGEST_RING and usual[0] <= 1 and len(steps) == 1):
        return False
    marked = all(_VIEW_MARK.fullmatch(name.lower()) for _, name in numbers)
    own_folders = all(len(place) > 3 for place, _ in numbers)
    several = len(numbers) >= 2 * len({place for place, _ in numbers})
    return 2 * count > len(numbers) and (marked or own_folders or several)


def _assemble(root: Path, found: list[_File], request: Request, notes: list[str]) -> Dataset:
    kinds = request.options.kinds
    members = defaultdict(list)
    for file in found:
        members[file.view].append(file)
    samples: dict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    names = []
    for view, files in members.items():
        meshed = files[0].path.suffix.lower() in meshfile.SUFFIXES
        name = view or ("mesh" if meshed else "image")
        told = kinds.get(name) or (
            next(iter(kinds.values())) if len(kinds) == len(members) == 1 else None
        )
        ring = not meshed and (told in ("ring", "mesh") if told else _looks_like_rings(files))
        names.append(name)
        stems = Counter((file.split, *file.folders, file.stem) for file in files)
        for file in sorted(files, key=lambda f: (_ring_key(f) or (0, 0, 0))[2]) if ring else files:
            place = (file.split, *file.folders)
            if ring:
                stem = (_ring_key(file) or (0, file.stem))[1]
                stem = re.sub(r"[_. -]*((?<![a-z])(v|view|angle|cam|camera)[_ -]?)?$", "", stem)
                samples[(*place, stem)].setdefault(name, []).append(file.path)
            elif stems[(*place, file.stem)] > 1 or len(members) == 1:
                samples[(*place, file.path.name)][name] = file.path
            else:
                samples[(*place, file.stem)][name] = file.path
    keys = sorted(samples, key=lambda key: natural("/".join(key)))
    views = {
        name: picture_column(name, [samples[key].get(name) for key in keys], request, notes)
        for name in sorted(names, key=lambda name: ("depth" in name, natural(name)))
    }
    if (
        len(views) > 1
        and all(len(sample) == 1 for sample in samples.values())
        and request.needs_labels
    ):
        raise InputError(f"{root}: no file of one view has a partner in another. Name them alike.")
    classed, split = [len(key) > 2 for key in keys], [bool(key[0]) for key in keys]
    if any(split) and not all(split):
        notes.append(
            f"{split.count(False)} samples lie outside the split folders, and go to train."
        )
    # Below a class, several folders of several samples are objects or patients.
    groups = ["/".join(key[:3]) if len(key) > 3 else "" for key in keys]
    grouped = len(set(groups) - {""}) >= 2 * len({key[:2] for key in keys})

    def id_of(key: tuple[str, ...]) -> str:
        single = next(iter(samples[key].values()))
        if len(views) == 1 and isinstance(single, Path):
            return single.relative_to(root).as_posix()
        return "/".join(filter(None, key))

    return Dataset(
        root,
        views,
        labels=texts(key[1] if len(key) > 2 else "" for key in keys) if any(classed) else None,
        ids=texts(map(id_of, keys)),
        groups=texts(groups) if grouped else None,
        splits=texts(key[0] or "train" for key in keys) if any(split) else None,
        notes=notes,
    )


def _label_from_table(dataset: Dataset, sheet: Path, table: Any, request: Request) -> Dataset:
    """Labels from a table whose first column holds the files' names."""
    label = choose_label(sheet, table, request, [])
    places = {Path(id_).stem: row for row, id_ in enumerate(texts(table.iloc[:, 0]))}
    rows = [places.get(Path(name).stem, -1) for name in dataset.names]
    if max(rows) < 0:
        raise InputError(
            f"{sheet}: its first column names none of the files, such as {dataset.names[0]}"
        )
    described = describe_samples(sheet, table.reindex(rows), dataset.views, label, request)
    splits = dataset.splits if described.splits is None else described.splits
    return replace(described, ids=dataset.ids, splits=splits, notes=dataset.notes)
