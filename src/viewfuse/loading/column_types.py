"""Decide from a column's whole text what it holds, and read it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from viewfuse.errors import InputError
from viewfuse.formats.numbers import (
    MISSING_MARKS,
    DecimalMark,
    is_ambiguous,
    is_limit,
    is_number,
    parse_number,
    shown_decimal_mark,
)
from viewfuse.formats.words import word_count
from viewfuse.settings import ColumnType

FIRST_LOOK = 200  # distinct cells, which are enough to see that a column is words
MAX_CODES, MANY_NUMBERS = 50, 10
MIN_TEXTS, SENTENCE_WORDS = 10, 6
_WITH_UNIT = re.compile(r"[-+<>]?[\d.,]+ ?([^\W\d_][\w/%²³]{0,7}|°[CF]?)")


class TypedColumn(NamedTuple):
    cells: pd.Series
    decimal: DecimalMark | None = None
    has_limits: bool = False
    unit: str = ""
    type: ColumnType = "category"


def _holds_numbers(
    values: dict[str, float | None], counts: pd.Series, digits_are_codes: bool
) -> bool:
    """A few slips among many numbers leave it a column of numbers, with an error to mend."""
    limits = [cell for cell in values if is_limit(cell)]
    strays = [cell for cell in values if values[cell] is None]
    numbers = {values[cell] for cell in values.keys() - {*limits, *strays}}
    are_whole = all(number is not None and number.is_integer() for number in numbers)
    if not numbers or len(limits) > len(numbers):
        return False
    if not strays:
        return not (digits_are_codes and are_whole and not limits and len(numbers) <= MAX_CODES)
    if are_whole and counts.max() == 1:
        return False  # ids, of which some have letters
    are_most = 2 * counts[strays].sum() < counts.sum() or len(numbers) > MANY_NUMBERS
    return bool(len(numbers) > 2 * len(strays) + 2 and are_most)


def _shared_unit(words: list[str]) -> str:
    """Such as kg, if it follows each of many numbers."""
    units = {
        match[1] if (match := _WITH_UNIT.fullmatch(word)) else "" for word in words[:FIRST_LOOK]
    }
    is_shared = len(units) == 1 and len(words) > MANY_NUMBERS and not is_number(words[0])
    return units.pop() if is_shared else ""


def is_free_text(cells: pd.Series) -> bool:
    """Whether it holds sentences, or phrases of which many occur only once. Names are shorter."""
    counts = cells.value_counts()
    sample = counts.index[:: len(counts) // FIRST_LOOK + 1]
    lengths = [word_count(str(cell)[:1000]) for cell in sample]
    if len(counts) < MIN_TEXTS or (np.mean(lengths) < 2.5 and np.quantile(lengths, 0.9) < 4):
        return False
    are_sentences = np.mean(lengths) >= SENTENCE_WORDS and len(counts) > MAX_CODES
    return bool(are_sentences or 4 * (counts == 1).sum() > counts.sum())


def typed_column(
    cells: pd.Series,
    known_type: ColumnType | None,
    usual_decimal: DecimalMark | None,
    blame: Callable[[str], InputError],
    digits_are_codes: bool = False,
    unit: str | None = None,
) -> TypedColumn:
    """`usual_decimal` holds where the column cannot tell. `blame` makes an error that names it.

    `digits_are_codes` is for a data frame, whose owner chose to hold them as text. `unit` is the
    one that the numbers had in training.
    """
    if known_type in ("category", "text"):
        return TypedColumn(cells, type=known_type)
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        raise blame("holds lists or the like. Give it one number or text in each row.") from None
    words = [str(cell).strip() for cell in distinct]
    unit = _shared_unit([w for w in words if w not in MISSING_MARKS]) if unit is None else unit
    words = [word.removesuffix(unit).rstrip() for word in words]
    filled = [word for word in dict.fromkeys(words) if word not in MISSING_MARKS]
    if not filled and (known_type or len(words) + (codes < 0).any() <= 1):
        return TypedColumn(pd.Series(np.nan, cells.index), type="number")
    if not known_type and all(parse_number(word, ".") is None for word in filled[:FIRST_LOOK]):
        return TypedColumn(cells)
    decimal = shown_decimal_mark(filled) or usual_decimal
    values = {word: parse_number(word, decimal or ".") for word in filled}
    counts = pd.Series(np.bincount(codes[codes >= 0])).groupby(words).sum()[filled]
    if not known_type and not _holds_numbers(values, counts, digits_are_codes):
        return TypedColumn(cells)
    if stray := next((word for word in filled if values[word] is None), None):
        row = int(np.argmax(codes == words.index(stray)))
        number = cells.index[row] if cells.index.dtype.kind == "i" else row
        raise blame(
            f"holds numbers, but its data row {number + 1} holds {stray!r}. Make that a number, "
            "or delete the row if it is no sample. If it means that there is no value, list it in "
            "data.missing. To train with the column as categories, set data.types."
        )
    if not decimal and (doubtful := [w for w in filled if "," in w and is_ambiguous(w)]):
        raise blame(
            f'holds {doubtful[0]}, which could have decimals or thousands. Set data.decimal to "," '
            'or ".".'
        )
    numbers = np.array([*map(values.get, words), None], dtype=float)[codes]
    has_limits = any(map(is_limit, filled))
    return TypedColumn(pd.Series(numbers, cells.index), decimal, has_limits, unit, "number")
