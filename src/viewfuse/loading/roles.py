"""Tell a table's labels, ids, groups and splits from its features, by their titles."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset, same_partition, texts
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.formats.csv import column_key
from viewfuse.loading.named_splits import split_names
from viewfuse.loading.request import ReadRequest
from viewfuse.settings import ReadSettings

RoleTitles = dict[str, str | None]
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


def has_role(title: str, role: str, settings: ReadSettings) -> bool:
    wanted, key = getattr(settings, role), column_key(title)
    return key == column_key(wanted) if wanted else bool(re.fullmatch(TITLES[role], key))


def is_reserved(title: str, settings: ReadSettings) -> bool:
    """Whether a column is never a feature, unless `data.views` names it."""
    if any(column_key(title) in map(column_key, titles) for titles in settings.views.values()):
        return False
    return bool(re.fullmatch(_OTHER_ID, title)) or any(
        re.fullmatch(pattern, column_key(title)) or has_role(title, role, settings)
        for role, pattern in TITLES.items()
    )


def matching(titles: list[str], patterns: list[str]) -> list[str]:
    keys = [column_key(pattern) for pattern in patterns]
    return [
        t for t in titles if any(column_key(t) == k or fnmatchcase(column_key(t), k) for k in keys)
    ]


def choose_label(
    source: Path, table: pd.DataFrame, request: ReadRequest, offered: list[str]
) -> str | None:
    """The label column. `offered` lists those that the files' layout suggests."""
    titles = [str(title) for title in table]
    found = [title for title in titles if has_role(title, "label", request.settings)]
    if not found and not request.settings.label:
        found = offered or [t for t in titles if may_be_label(t)]
        found = [t for t in found if t in offered or table[t].nunique() <= len(table) / 2]
    if not request.for_training:
        return found[0] if len(found) == 1 else None
    if plain := [title for title in found if column_key(title) == "label"]:
        return plain[0]
    if found and all(same_partition(table[found[0]], table[title]) for title in found):
        return found[0]
    few = [title for title in titles if 1 < table[title].nunique() <= max(len(table) // 2, 2)]
    wanted, choices = request.settings.label, format_list(found or few or titles, 12)
    problem = f"has no column {wanted}" if wanted else "has no clear label"
    raise UnclearLabel(f"{source}: {problem}. Choose one with --label, from: {choices}.")


def _find(
    source: Path, table: pd.DataFrame, role: str, request: ReadRequest, label: str | None
) -> str | None:
    found = [str(t) for t in table if t != label and has_role(str(t), role, request.settings)]
    found = [title for title in found if not matching([title], request.settings.ignore)]
    if not found and (wanted := getattr(request.settings, role)) and request.for_training:
        raise InputError(f"{source}: has no column {wanted} (data.{role})")
    return min(found, key=lambda title: (column_key(title) != role, title == ""), default=None)


def find_roles(
    source: Path, table: pd.DataFrame, label: str | None, request: ReadRequest
) -> RoleTitles:
    """The title of the table's label, id, group and split column."""
    titles: RoleTitles = {"label": label}
    for role in ("id", "group", "split"):
        titles[role] = _find(source, table, role, request, label)
    if titles["id"] is None:
        reserved = [str(t) for t in table if t != label and is_reserved(str(t), request.settings)]
        titles["id"] = next((title for title in reserved if table[title].is_unique), None)
    return titles


def annotate(
    dataset: Dataset, table: pd.DataFrame, titles: RoleTitles, for_training: bool
) -> Dataset:
    """The dataset with the table's labels, ids, groups and splits."""
    columns = {role: texts(table[title]) for role, title in titles.items() if title is not None}
    labels, splits = columns.get("label"), columns.get("split")
    has_splits = splits is not None and (for_training or splits.all())
    return replace(
        dataset,
        labels=None if labels is None else texts(map(_class_name, labels)),
        ids=columns.get("id"),
        groups=columns.get("group", dataset.groups),
        splits=split_names(columns["split"], dataset.source) if has_splits else dataset.splits,
        label_source=titles["label"],
    )


def feature_titles(table: pd.DataFrame, label: str | None, settings: ReadSettings) -> list[str]:
    """The columns that their titles and the settings allow as features."""
    titles = [str(title) for title in table]
    ignored = {label, *matching(titles, settings.ignore)}
    return [title for title in titles if title not in ignored and not is_reserved(title, settings)]
