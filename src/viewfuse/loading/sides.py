"""Files that are named by object and side, such as 12_kitchen.jpg and 12_front.jpg."""

import re
from collections import Counter
from collections.abc import Collection

from viewfuse.errors import format_list
from viewfuse.loading.layout import VIEW_WORD, File

MAX_SIDES, MIN_OBJECTS = 12, 3
_PATTERNS = [
    re.compile(r"(?P<thing>.+?)[_ .-](?P<side>[^\W\d_]+([_ -][^\W\d_]+)*)"),
    re.compile(r"(?P<thing>.+)[_ .-](?P<side>[^\W\d_]+)"),
    re.compile(r"(?P<side>[^\W\d_]+([_ -][^\W\d_]+)*)[_ .-](?P<thing>.+)"),
]


def _are_sides(found: list[File], things: list[str], sides: list[str]) -> bool:
    """A few words recur, and most objects have most of them."""
    objects = Counter((x.split, *x.folders, thing) for x, thing in zip(found, things, strict=True))
    count, folders = len(set(sides)), {(file.split, *file.folders) for file in found}
    is_full = len(found) >= 0.8 * count * len(objects) and max(objects.values()) <= count
    return 2 <= count <= MAX_SIDES and is_full and len(objects) >= MIN_OBJECTS * len(folders)


def take_sides(found: list[File], known: Collection[str], notes: list[str]) -> None:
    """Make each side a view. Where views are `known`, only their names count."""
    for pattern in [] if any(file.view for file in found) else _PATTERNS:
        matches = [match for file in found if (match := pattern.fullmatch(file.stem))]
        if len(matches) < len(found):
            continue
        things, sides = [x["thing"] for x in matches], [x["side"].casefold() for x in matches]
        # In bing_1.jpg and google_1.jpg, the word says where unrelated images came from.
        is_unusual = pattern is _PATTERNS[-1] and not any(map(VIEW_WORD.fullmatch, set(sides)))
        is_guessed = not known and not is_unusual and _are_sides(found, things, sides)
        if is_guessed or not set(sides).isdisjoint(known):
            for file, thing, side in zip(found, things, sides, strict=True):
                file.stem, file.view = thing, side
            if is_guessed:
                notes.append(
                    f"Files are named by object and side, so {format_list(sorted(set(sides)))} "
                    'are views. If each file is a sample, set data.kinds.image to "image".'
                )
            return
