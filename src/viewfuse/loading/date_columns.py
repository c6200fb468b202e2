"""Recognise a column of dates, and settle once whether its days or its months come first."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from viewfuse.errors import InputError
from viewfuse.formats.dates import (
    looks_like_date,
    may_start_with_year,
    order_matters,
    parse_dates,
    possible_orders,
)
from viewfuse.formats.numbers import MISSING_MARKS

MIN_DATES = 8  # fewer are batches, which the check for leaks should see as categories
FIRST_LOOK = 200


def holds_dates(cells: pd.Series) -> bool:
    distinct = cells.dropna().unique()
    first = [text for x in distinct[:FIRST_LOOK] if (text := str(x).strip()) not in MISSING_MARKS]
    return len(first) >= MIN_DATES and sum(map(looks_like_date, first)) > 0.8 * len(first)


def _has_dots(text: str) -> bool:
    """Such dates nearly always have the day first."""
    return "." in text[:3]


def _day_first(texts: list[str], blame: Callable[[str], InputError]) -> bool | None:
    if may_start_with_year(texts):
        raise blame(f"holds dates such as {texts[0]}, whose year is unclear. Write it in full.")
    if not order_matters(texts):
        return None
    orders = possible_orders(texts)
    if len(orders) == 1 or (orders and all(map(_has_dots, texts))):
        return orders[0]
    example = next(text for text in texts if order_matters([text]))
    if orders:
        raise blame(
            f"holds dates such as {example}, in which either the day or the month could come "
            "first. Set data.day_first to true or false."
        )
    raise blame("has the day first in some dates, and the month in others. Write them alike.")


def read_dates(
    cells: pd.Series, day_first: bool | None, is_asked: bool, blame: Callable[[str], InputError]
) -> tuple[pd.Series, bool | None]:
    """The dates, and whether the day comes first. `is_asked` is whether the user said that."""
    if cells.dtype.kind == "M":
        return cells.dt.tz_localize(None), day_first
    codes, distinct = pd.factorize(cells)
    texts = [str(cell).strip() for cell in distinct]
    filled = [text for text in texts if text not in MISSING_MARKS]
    if day_first is None:
        day_first = _day_first(filled, blame)
    elif (
        not day_first and not is_asked and order_matters(dotted := list(filter(_has_dots, filled)))
    ):
        raise blame(
            f"holds {dotted[0]}, but had the month first in training. Set data.day_first to true "
            "or false."
        )
    dates = parse_dates(texts, day_first is not False)
    for code in np.flatnonzero(np.isnat(dates)):
        if texts[code] not in MISSING_MARKS and not texts[code].startswith(("9999", "0000")):
            order = {True: ", with the day first", False: ", with the month first", None: ""}
            raise blame(
                f"holds dates{order[day_first]}, but its data row {np.argmax(codes == code) + 1} "
                f"holds {texts[code]!r}. Write that as 2020-12-31, or empty the cell. If they "
                "are no dates, set data.types."
            )
    return pd.Series(np.append(dates, np.datetime64("NaT", "s"))[codes], cells.index), day_first
