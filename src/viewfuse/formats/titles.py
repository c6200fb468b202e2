"""Columns' titles: compare them, match them to earlier ones, and keep them distinct."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd


def column_key(title: object) -> str:
    """Titles match whatever their letter case and padding."""
    return str(title).strip().casefold()


def match_titles(wanted: Iterable[Any], available: Iterable[Any]) -> dict[str, str]:
    """From each wanted title to its available one. Letter case counts only where it tells two
    columns apart, as with T and t.
    """
    wanted, exact = list(wanted), dict.fromkeys(available)
    found = {title: title for title in wanted if title in exact}
    spare: dict[str, list[str]] = {}
    for title in exact.keys() - found.keys():
        spare.setdefault(column_key(title), []).append(title)
    rivals = Counter(column_key(title) for title in wanted if title not in found)
    for title in wanted:
        key = column_key(title)
        if title not in found and len(spare.get(key, ())) == rivals[key] == 1:
            found[title] = spare[key][0]
    return found


def matching(titles: Sequence[Any], patterns: Iterable[str]) -> list[str]:
    """The titles that any pattern names, in full or with wildcards such as gene_*."""
    patterns = list(patterns)
    named = set(match_titles(patterns, titles).values()) if patterns else set()
    wild = [column_key(pattern) for pattern in patterns if set(pattern) & set("*?[")]
    return [t for t in titles if t in named or any(fnmatchcase(column_key(t), w) for w in wild)]


def distinct_titles(titles: Iterable[object]) -> list[str]:
    """As text, with #2, #3 and so on after any that repeats."""
    seen: Counter[str] = Counter()
    result = []
    for title in map(str, titles):
        seen[title] += 1
        result.append(f"{title}#{seen[title]}" if seen[title] > 1 else title)
    return result


def text_titles(table: pd.DataFrame) -> list[Any]:
    """Of the columns that do not hold numbers."""
    return [t for t, dtype in zip(table, table.dtypes, strict=True) if dtype.kind not in "biuf"]
