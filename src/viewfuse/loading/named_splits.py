"""The data's own splits: recognise their names, and join them into one dataset."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data import Dataset, Texts, ViewData, texts
from viewfuse.data.columns import Place, Verdict, without_columns
from viewfuse.errors import InputError, format_list
from viewfuse.formats.titles import match_titles

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def split_of(name: str) -> tuple[str | None, str]:
    """The split that a word in the name marks, as in x1_train, and the rest of the name."""
    words = re.split(r"([/_ .-])", name)
    splits = [SPLIT_NAMES[word.casefold()] for word in words if word.casefold() in SPLIT_NAMES]
    rest = "".join(word for word in words if word.casefold() not in SPLIT_NAMES)
    return (splits[0], rest.strip("/_ .-")) if splits else (None, name)


def split_names(values: Iterable[object], source: object) -> Texts:
    given = [value.casefold() for value in texts(values)]
    if unknown := sorted(set(given) - set(SPLIT_NAMES)):
        raise InputError(
            f"{source}: the split must be train, validation or test in every row, but it holds "
            f"{format_list(list(map(repr, unknown)))}. If it is no split, list it in data.ignore "
            "or data.keep."
        )
    return texts(SPLIT_NAMES[value] for value in given)


def _stack(source: Path, name: str, values: list[Any]) -> Any:
    if isinstance(values[0], list):
        return [item for part in values for item in part]
    if isinstance(values[0], pd.DataFrame):
        renamed = [table.rename(columns=match_titles(table, values[0])) for table in values]
        return pd.concat(renamed, ignore_index=True)[list(values[0])]
    if len({table.shape[1:] for table in values}) > 1:
        raise InputError(f"{source}: view {name} has another width in each split")
    is_sparse = any(map(sp.issparse, values))
    return sp.csr_array(sp.vstack(values)) if is_sparse else np.concatenate(values)


def _or_missing(part: Dataset, name: str, like: ViewData) -> Any:
    """The part's values for the view, or else blanks in the form of those `like` it."""
    if name in part.views:
        return part.views[name].values
    if like.needs_decoding:
        return [None] * len(part)
    if like.titles:
        return like.values.iloc[:0].reindex(range(len(part)))
    if like.values.ndim > 2:
        return np.zeros((len(part), *like.values.shape[1:]), like.values.dtype)
    return np.full((len(part), like.values.shape[1]), np.nan, np.float32)


def concatenate(source: Path, parts: list[Dataset]) -> Dataset:
    """The parts' samples, one after another, with the first part's views."""
    first = parts[0]

    def gather(name: str) -> Texts | None:
        found = [getattr(part, name) for part in parts]
        if all(values is None for values in found):
            return None
        sized = zip(found, map(len, parts), strict=True)
        return np.concatenate(
            [texts([""] * n) if values is None else values for values, n in sized]
        )

    views = {
        name: replace(
            data, values=_stack(source, name, [_or_missing(x, name, data) for x in parts])
        )
        for name, data in first.views.items()
    }
    fields = {name: gather(name) for name in ("labels", "ids", "groups", "splits")}
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if unused := sorted({name for part in parts for name in part.views} - set(views)):
        if not any(views.keys() & part.views.keys() for part in parts[1:]):
            listed = "; ".join(format_list(list(part.views)) for part in parts)
            raise InputError(f"{source}: its parts hold different views ({listed})")
        notes.append(f"Left out, as the first part lacks them: {format_list(unused)}.")
    return replace(first, source=source, views=views, notes=notes, **fields)  # type: ignore[arg-type]


def join_splits(source: Path, parts: dict[str, Dataset]) -> Dataset:
    """One dataset from those of its splits. A column that a later split lacks is left out: it is
    often one that is known only once the outcome is.
    """
    joined, verdicts = concatenate(source, list(parts.values())), {}
    for split, part in parts.items():
        for name, data in ((n, x) for n, x in joined.views.items() if n in part.views):
            found = match_titles(data.titles, part.views[name].titles)
            for position, title in enumerate(data.titles):
                if title not in found:
                    reason = f"the {split} split lacks it"
                    verdicts[Place(name, position, title)] = Verdict("unused", reason)
    splits = texts(split for split, part in parts.items() for _ in range(len(part)))
    return replace(without_columns(joined, verdicts), splits=splits)
