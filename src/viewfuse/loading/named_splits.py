"""The data's own splits: recognise their names, and join them into one dataset."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data import Dataset, Texts, ViewData, texts
from viewfuse.errors import InputError, format_list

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
            f"{format_list(list(map(repr, unknown)))}"
        )
    return texts(SPLIT_NAMES[value] for value in given)


def join_splits(source: Path, parts: dict[str, Dataset]) -> Dataset:
    """One dataset from those of its splits."""
    first = next(iter(parts.values()))

    def stack(name: str) -> ViewData:
        values = [part.views[name].values for part in parts.values()]
        if isinstance(values[0], pd.DataFrame):
            if len({frozenset(table.columns) for table in values}) > 1:
                raise InputError(f"{source}: view {name} has other columns in each split")
            return ViewData(first.views[name].kind, pd.concat(values, ignore_index=True))
        if len({table.shape[1:] for table in values}) > 1:
            raise InputError(f"{source}: view {name} has another width in each split")
        sparse = any(map(sp.issparse, values))
        joined = sp.csr_array(sp.vstack(values)) if sparse else np.concatenate(values)
        return ViewData(first.views[name].kind, joined)

    def gather(name: str) -> Texts | None:
        found = [getattr(part, name) for part in parts.values()]
        if all(values is None for values in found):
            return None
        sized = zip(found, map(len, parts.values()), strict=True)
        return np.concatenate(
            [texts([""] * n) if values is None else values for values, n in sized]
        )

    if any(part.views.keys() != first.views.keys() for part in parts.values()):
        listed = "; ".join(
            f"{split} has {format_list(list(part.views))}" for split, part in parts.items()
        )
        raise InputError(f"{source}: the splits hold different views ({listed})")
    return replace(
        first,
        source=source,
        views={name: stack(name) for name in first.views},
        labels=gather("labels"),
        ids=gather("ids"),
        groups=gather("groups"),
        splits=texts(split for split, part in parts.items() for _ in range(len(part))),
    )
