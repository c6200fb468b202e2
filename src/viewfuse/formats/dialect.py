"""How a CSV file was saved: its encoding, its separator and its decimal mark."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import clevercsv

from viewfuse.errors import InputError
from viewfuse.formats.numbers import DecimalMark, is_ambiguous, is_number, shown_decimal_mark
from viewfuse.settings import Section

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference. Among all that exist, detection goes wrong."""
ONE_COLUMN = "\x1f"  # a separator that no file holds
DETECTION_LINES, DETECTION_LINE_LENGTH = 40, 4000
SAMPLED_CELLS = 200


class TextSource(NamedTuple):
    path: Path
    """What messages call it."""
    open: Callable[[], Any]
    """Gives a new stream of its bytes."""


class Dialect(Section):
    separator: str
    decimal: DecimalMark | None
    """None where no number has a decimal mark."""
    encoding: str
    header: bool
    thousands: bool = False
    """Whether any number has a mark between its thousands."""


def find_encoding(source: TextSource) -> str:
    """It shows in the first block that is not plain ASCII, so a large file is not decoded twice."""
    with source.open() as file:
        blocks = iter(lambda: file.read(2**20), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
        while not sample[-1:].isascii() and (more := file.read(2)):  # end on a whole character
            sample += more
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=10)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise InputError(f"{source.path}: is not UTF-8 text. Name its encoding in data.encoding.")
    return min(possible, key=ENCODINGS.index)


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether the separator is only part of some cells, as in 1,5 or `not sure`."""
    is_whole = [separator not in line for line in lines]
    if separator == " ":
        with_numbers = sum(any(map(is_number, line.split()[:20])) for line in lines)
        return is_whole[0] or 2 * with_numbers < len(lines)
    if separator == "," and any(is_whole) and all(map(is_number, lines[1:])):
        return True
    return 4 * sum(is_whole[5:]) > len(lines)


def find_separator(
    lines: list[str], training: Dialect | None, is_title: Callable[[str], bool]
) -> str:
    """The training file's, if it gives known titles."""
    lines = [line.strip("\r\n") for line in lines if line.strip()][:DETECTION_LINES]
    if usual := training and training.separator:
        titles = [cell.strip('" ') for cell in lines[0].split(usual)]
        if len(titles) > 1 and sum(map(is_title, titles)) > 1:
            return usual
    sample = "".join(line[:DETECTION_LINE_LENGTH] + "\n" for line in lines)
    for choices in (",;\t|", " "):  # spaces are common inside cells, so they come last
        found = clevercsv.Detector().detect(sample, delimiters=list(choices))
        separator = found.delimiter if found else None
        if separator and not _is_one_column(lines, separator):
            return separator
    return ONE_COLUMN


def file_decimal_mark(columns: list[Any]) -> DecimalMark | None:
    votes = Counter(filter(None, map(shown_decimal_mark, columns)))
    return max(sorted(votes, reverse=True), key=votes.__getitem__, default=None)


def settle_decimal_mark(path: Path, columns: list[Any], separator: str) -> DecimalMark | None:
    """For a file in which no number shows the mark."""
    found: DecimalMark | None = None
    for cells in ([cell for cell in column if is_number(cell)] for column in columns):
        if doubtful := next(filter(is_ambiguous, cells), None):
            # With semicolons, 950 beside 1.200 is likely to be the continental way to write 1200.
            if "," in doubtful or (separator == ";" and any("." not in cell for cell in cells)):
                raise InputError(
                    f"{path}: {doubtful} could have decimals or thousands. "
                    'Set data.decimal to "," or ".".'
                )
            found = "."
    return found


def usual_decimal_mark(training: Dialect | None, separator: str) -> DecimalMark | None:
    """The training file's mark, unless this one is plainly saved the other way. Then its 1,234
    may be a decimal, where training never had thousands for it to be.
    """
    if training is None:
        return None
    is_other_way = (training.decimal, separator) in ((".", ";"), (",", ","))
    is_doubtful = is_other_way and separator != training.separator and not training.thousands
    return None if is_doubtful else training.decimal


def has_thousands(columns: list[Any], decimal: DecimalMark | None) -> bool:
    other_mark = "." if decimal == "," else ","
    cells = (cell for column in columns for cell in column[:SAMPLED_CELLS] if other_mark in cell)
    return any(map(is_ambiguous, cells))
