"""Dates and times as people write them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"([01]?\d|2[0-3]):\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"
_ZONE = r" ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)"
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-./])(\d{1,2})\2(\d{4}|\d\d)(?![\d.])")
_DATE = "|".join(
    [
        r"[12]\d{3}[-./]\d{1,2}[-./]\d{1,2}|9999-12-31",
        r"[12]\d{3}年\d{1,2}月\d{1,2}日",
        r"(19|20)\d\d-(0[1-9]|1[0-2])",
        r"\d{1,2}[-/]\d{1,2}[-/](\d{4}|\d\d)",
        r"\d{1,2}\.\d{1,2}\.\d{4}|\d\d\.\d\d\.\d\d",  # 1.2.10 is a version
        rf"(\d{{1,2}}(st|nd|rd|th|\.)?[- ]?)?{_MONTH},?[- ]?\d{{4}}",
        rf"\d{{1,2}}[- ]?{_MONTH}[- ]?\d\d",
        rf"{_MONTH} \d{{1,2}}(st|nd|rd|th)?,? \d{{4}}",
    ]
)
_MOMENT = re.compile(
    rf"([a-z]{{3,9}},? )?({_DATE})((,? |,? at |t){_TIME}({_ZONE})?)?|{_TIME}", re.I
)
_ZONE_AFTER_TIME = re.compile(rf"({_TIME}){_ZONE}$", re.I)
_HAN_DATE = str.maketrans("年月", "--", "日")
_SHORT_YEAR = re.compile(rf"^(\d{{1,2}}[- ]?{_MONTH}[- ]?)(\d\d)(?!\d)", re.I)


def looks_like_date(text: str) -> bool:
    return bool(_MOMENT.fullmatch(text))


def possible_orders(texts: Sequence[str]) -> list[bool]:
    """The values of "day first" that suit all of these. It is both, if none can tell."""
    parts = [(int(m[1]), int(m[3])) for m in map(_DAY_AND_MONTH.match, texts) if m]
    return [first for first in (True, False) if all(pair[first] <= 12 for pair in parts)]


def order_matters(texts: Sequence[str]) -> bool:
    return any(m and int(m[1]) != int(m[3]) for m in map(_DAY_AND_MONTH.match, texts))


def may_start_with_year(texts: Sequence[str]) -> bool:
    """As 23-03-26 does, if the last part runs through more values than the first, up to 31."""
    parts = [(m[1], m[4]) for m in map(_DAY_AND_MONTH.match, texts) if m and len(m[4]) == 2]
    firsts, lasts = ({int(pair[n]) for pair in parts} for n in (0, 1))
    return len(lasts) > max(len(firsts), 12) and min(lasts) > 0 and max(lasts) <= 31


def _full_year(digits: str) -> str:
    """As in POSIX, so that the reading does not change with today's date."""
    return digits if len(digits) == 4 else ("19" if int(digits) > 68 else "20") + digits


def _year_first(text: str, day_first: bool) -> str:
    text = _ZONE_AFTER_TIME.sub(r"\1", text).translate(_HAN_DATE).replace(" at ", " ")
    if found := _DAY_AND_MONTH.match(text):
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        date = f"{_full_year(found[4])}-{month:0>2}-{day:0>2}"
        return date + text[found.end() :].removeprefix(",") if int(month) <= 12 else ""
    if re.fullmatch(_TIME, text, re.I):
        return f"1970-01-01 {text}"
    return _SHORT_YEAR.sub(lambda m: m[1] + _full_year(m[3]), text)


def parse_dates(texts: Sequence[str], day_first: bool) -> NDArray[np.datetime64]:
    """The time on the local clock, whatever its zone. What is no date becomes NaT."""
    cells = pd.Series([_year_first(x, day_first) if looks_like_date(x) else "" for x in texts])
    dates = (
        pd.to_datetime(cells, format="ISO8601", errors="coerce").to_numpy("datetime64[s]").copy()
    )
    slow = np.isnat(dates) & (cells != "").to_numpy()
    dates[slow] = pd.to_datetime(cells[slow], format="mixed", errors="coerce", yearfirst=True)
    return dates
