"""Work out what a folder's levels and its files' names stand for: splits, views and rings."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from viewfuse.errors import InputError, format_list
from viewfuse.loading.named_splits import split_of
from viewfuse.loading.request import ReadRequest

LARGEST_RING = 120
VIEW_WORD = re.compile(
    r"rgb|colou?r|depth|images?|mesh(es)?|ir|nir|infrared|thermal|normals?|left|right|front|back"
    r"|side|top|(view|cam|camera)[_ -]?\w{1,2}"
)
_MODALITY = re.compile(r"(?<![a-z])(rgb|colou?r|depth|mask)(?:crop)?(?![a-z])|(?<![a-z])crop$")
_NUMBERED = re.compile(r"(.*?)(\d+)\D*")
_VIEW_MARK = re.compile(r"(?<![a-z])(v|view|angle|cam|camera)[_ -]?$", re.IGNORECASE)


@dataclass
class File:
    """Each part of the path that has been explained leaves `folders` or `stem`."""

    path: Path
    folders: list[str]
    stem: str
    split: str = ""
    view: str = ""


def _take_splits(found: list[File]) -> None:
    """A folder named train may also be a class, so it is a split only in the right company."""
    for level in range(3):
        deep = [file for file in found if len(file.folders) > level]
        named = {name: split_of(name) for name in {file.folders[level] for file in deep}}
        splits = {name: split for name, (split, _) in named.items() if split}
        plain = all(named[name][1] in ("", "set", "data", "images") for name in splits)
        # Only the training folder holds further folders, as beside one of unlabelled files.
        nesting = {file.folders[level] for file in deep if len(file.folders) > level + 1}
        alone = plain and (len(splits) == len(named) or (nesting and nesting == set(splits)))
        paired = len(set(splits.values())) > 1 and len({named[name][1] for name in splits}) == 1
        if splits and (alone or paired):
            for file in deep:
                is_split = file.folders[level] in splits
                file.split = splits[file.folders.pop(level)] if is_split else ""
            return


def take_folders(
    root: Path, found: list[File], request: ReadRequest, has_classes: bool, notes: list[str]
) -> None:
    """Take out the folders that are splits, wrappers or views. With `has_classes`, one stays."""
    _take_splits(found)
    given_views = {name.casefold() for name in (*request.settings.views, *request.settings.kinds)}
    while all(file.folders for file in found) and len({file.folders[0] for file in found}) == 1:
        if found[0].folders[0].casefold() in given_views or (
            has_classes and len(found[0].folders) == 1
        ):
            break
        for file in found:  # the one folder that an archive unpacks to
            file.folders.pop(0)
        if not any(file.split for file in found):
            _take_splits(found)
    if (level := _view_level(root, found, given_views, has_classes, notes)) is not None:
        for file in found:
            file.view, file.stem = file.folders.pop(level).casefold(), _without_modality(file.stem)


def _view_level(
    root: Path, found: list[File], given_views: set[str], has_classes: bool, notes: list[str]
) -> int | None:
    """The level of folders, if any, whose members hold the same file names."""
    depth, alike = min(len(file.folders) for file in found), {}
    for level in range(depth):
        names = {file.folders[level].casefold() for file in found}
        others = [(f.split, *f.folders[:level], *f.folders[level + 1 :]) for f in found]
        places = Counter(zip(others, (_without_modality(f.stem) for f in found), strict=True))
        matched = 2 * sum(count > 1 for count in places.values()) > len(places)
        # A view is under most classes, and a patient under only one or two.
        folders = {(file.split, *file.folders) for file in found}
        is_widespread = 3 * len(folders) > 2 * len(names) * len(set(others))
        matched = matched and is_widespread and (depth > 1 or not has_classes)
        known = names & given_views if given_views else all(map(VIEW_WORD.fullmatch, names))
        if names <= given_views or (matched and known):
            return level
        if matched and not given_views:
            alike[level] = sorted(names)
    numbered = (_ring_key(file) for file in found)
    objects = depth == 2 and all(key and _VIEW_MARK.search(key[1]) for key in numbered)
    guesses = [level for level, names in alike.items() if not any(n[-1].isdigit() for n in names)]
    if not guesses or (objects and 1 in alike):
        return None
    if len(alike) > 1:
        raise InputError(
            f"{root}: file names repeat at two levels of folders, so either could be the views. "
            'Name the views in [data.kinds], as in front = "image"; for none, image = "image".'
        )
    notes.append(
        f"The folders {format_list(alike[guesses[0]])} hold the same names, so they are views."
    )
    return guesses[0]


def _without_modality(stem: str) -> str:
    marks = list(_MODALITY.finditer(stem.lower()))
    if not marks:
        return stem
    start, end = marks[-1].span()
    return "_".join(filter(None, [stem[:start].rstrip("_-. "), stem[end:].lstrip("_-. ")]))


def take_modalities(found: list[File], notes: list[str]) -> list[File]:
    """Pair files whose names differ by a word such as rgb or depth, and drop their masks."""
    marked = [(file, "".join(_MODALITY.findall(file.stem.lower())[-1:])) for file in found]

    def sample(file: File) -> tuple[str, ...]:
        return (file.split, *file.folders, _without_modality(file.stem))

    pictured = {sample(file) for file, mark in marked if mark != "mask"}
    kept = [(file, mark) for file, mark in marked if mark != "mask" or sample(file) not in pictured]
    if masks := len(found) - len(kept):
        notes.append(f"Left out {masks} masks.")
    if not any(file.view for file in found) and any(mark == "depth" for _, mark in kept):
        for file, mark in kept:
            file.view = "depth" if mark == "depth" else "rgb"
            file.stem = _without_modality(file.stem)
    return [file for file, _ in kept]


def _ring_key(file: File) -> tuple[tuple[str, ...], str, int] | None:
    """The last run of digits numbers the view, and what comes before names the object."""
    match = _NUMBERED.fullmatch(file.stem)
    return match and ((file.split, file.view, *file.folders), match[1], int(match[2]))


def ring_place(file: File) -> tuple[int, str]:
    """The view's number, and its object's name."""
    _, name, number = _ring_key(file) or ((), file.stem, 0)
    return number, _VIEW_MARK.sub("", name).rstrip("_. -")


def looks_like_rings(found: list[File]) -> bool:
    """Objects share one run of view numbers, and are named by more than their class."""
    numbers = defaultdict(list)
    for file in found:
        if (key := _ring_key(file)) is None:
            return False
        numbers[key[:2]].append(key[2])
    usual, count = Counter(tuple(sorted(run)) for run in numbers.values()).most_common(1)[0]
    steps = {b - a for a, b in pairwise(usual)}
    if not (2 <= len(usual) <= LARGEST_RING and usual[0] <= 1 and len(steps) == 1):
        return False
    marked = all(_VIEW_MARK.search(name) for _, name in numbers)
    one_folder_each = all(len(place) > 3 for place, _ in numbers)
    fewest = 2 if all(re.search(r"\d", name) for _, name in numbers) else 5
    several = len(numbers) >= fewest * len({place for place, _ in numbers})
    return 2 * count > len(numbers) and (marked or one_folder_each or several)
