"""Tell a table's labels, ids, groups and splits from its features, so that none leaks in."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse.config import DataOptions
from viewfuse.data.dataset import Dataset, Request, split_names, texts
from viewfuse.errors import InputError, UnclearLabel, some
from viewfuse.views.column import Column
from viewfuse.views.features import column_key

_PERSON = r"(patient|subject|participant)([ _-]?(id|no|number))?"
TITLES = {
    "label": r"(labels?|class|target)([ _-]?(id|name|idx|index))?",
    "id": r"|ids?|sample([ _-]?(ids?|name|no))?|index|idx|row([ _.-]?(id|names?))?|unnamed: 0",
    "group": rf"groups?([ _-]?id)?|{_PERSON}",
    "split": r"splits?|subset",
}
_LIKELY_LABEL = r"y|category|diagnosis|outcome|species"
_OTHER_ID = r".*[ _.-](id|ID|Id)|.*[a-z](Id|ID)|uuid|UUID"


_NO_LABEL = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "#N/A", "<NA>"}


def _class_name(text: str) -> str:
    """One spelling for a class, whichever program wrote the file and however it was parsed."""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return "" if text in _NO_LABEL else re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def may_be_label(title: str) -> bool:
    return bool(re.fullmatch(_LIKELY_LABEL, column_key(title)))


def has_role(title: str, role: str, options: DataOptions) -> bool:
    wanted, key = getattr(options, role), column_key(title)
    return key == column_key(wanted) if wanted else bool(re.fullmatch(TITLES[role], key))


def is_reserved(title: str, options: DataOptions) -> bool:
    """Whether a column is never a feature, unless `data.views` names it."""
    if any(column_key(title) in map(column_key, titles) for titles in options.views.values()):
        return False
    return bool(re.fullmatch(_OTHER_ID, title)) or any(
        re.fullmatch(pattern, column_key(title)) or has_role(title, role, options)
        for role, pattern in TITLES.items()
    )


def matching(titles: list[str], patterns: list[str]) -> list[str]:
    keys = [column_key(pattern) for pattern in patterns]
    return [
        t for t in titles if any(column_key(t) == k or fnmatchcase(column_key(t), k) for k in keys)
    ]


def _same_classes(a: pd.Series, b: pd.Series) -> bool:
    return bool((pd.factorize(a)[0] == pd.factorize(b)[0]).all())


def choose_label(
    source: Path, table: pd.DataFrame, request: Request, offered: list[str]
) -> str | None:
    """The label column. `offered` lists those that the files' layout suggests."""
    titles = [str(title) for title in table]
    found = [title for title in titles if has_role(title, "label", request.options)]
    if not found and not request.options.label:
        found = offered or [t for t in titles if may_be_label(t)]
        found = [t for t in found if t in offered or table[t].nunique() <= len(table) / 2]
    if not request.needs_labels:
        return found[0] if len(found) == 1 else None
    if plain := [title for title in found if column_key(title) == "label"]:
        return plain[0]
    if found and all(_same_classes(table[found[0]], table[title]) for title in found):
        return found[0]
    few = [title for title in titles if 1 < table[title].nunique() <= max(len(table) // 2, 2)]
    problem = (
        f"has no column {request.options.label}" if request.options.label else "has no clear label"
    )
    raise UnclearLabel(
        f"{source}: {problem}. Choose one with --label, from: {some(found or few or titles, 12)}."
    )


def _find(
    source: Path, table: pd.DataFrame, role: str, request: Request, label: str | None
) -> str | None:
    found = [str(t) for t in table if t != label and has_role(str(t), role, request.options)]
    found = [title for title in found if not matching([title], request.options.ignore)]
    if not found and getattr(request.options, role) and request.needs_labels:
        raise InputError(f"{source}: has no column {getattr(request.options, role)} (data.{role})")
    return min(found, key=lambda title: (column_key(title) != role, title == ""), default=None)


def describe_samples(
    source: Path, table: pd.DataFrame, views: dict[str, Column], label: str | None, request: Request
) -> Dataset:
    """The dataset with these views, and the table's labels, ids, groups and splits."""
    id_, group, split = (_find(source, table, r, request, label) for r in ("id", "group", "split"))
    if id_ is None:
        unique = [str(t) for t in table if t != label and is_reserved(str(t), request.options)]
        id_ = next((title for title in unique if table[title].is_unique), None)
    dataset = Dataset(
        source,
        views,
        labels=None if label is None else texts(map(_class_name, texts(table[label]))),
        ids=None if id_ is None else texts(table[id_]),
        groups=None if group is None else texts(table[group]),
        label_source=label,
    )
    if split is None or (not request.needs_labels and table[split].isna().any()):
        return dataset
    return replace(dataset, splits=split_names(table[split], source))


def feature_titles(
    table: pd.DataFrame, label: str | None, request: Request, notes: list[str]
) -> list[str]:
    """The columns that may be learned from."""
    options, titles = request.options, [str(title) for title in table]
    ignored = {label, *matching(titles, options.ignore)}
    titles = [title for title in titles if title not in ignored and not is_reserved(title, options)]
    if not request.needs_labels or label is None or request.widths:
        return titles
    text = set(table.select_dtypes(exclude=["number", "bool"]))
    labels = pd.to_numeric(table[label], errors="coerce").to_numpy(float)
    classes = pd.Series(pd.factorize(table[label])[0])
    named = {column_key(title) for listed in options.views.values() for title in listed}

    def leaks(title: str) -> bool:
        cells = table[title]
        if len(table) <= 20:
            return title not in text and bool((cells.to_numpy(float) == labels).all())
        if title in text:
            unique = cells.count() > 20 and cells.nunique() > 0.9 * cells.count()
        else:
            unique = bool((np.diff(cells.to_numpy(float)) == 1).all())  # it counts the rows
        return unique or (
            _same_classes(cells.head(20), classes[:20]) and _same_classes(cells, classes)
        )

    if dropped := [title for title in titles if column_key(title) not in named and leaks(title)]:
        notes.append(f"Left out, as an id or a copy of the label: {some(dropped)}.")
    return [title for title in titles if title not in dropped]
