"""Sort a table's columns into views: as `data.views` says, or by the prefixes of their titles."""

import re
from dataclasses import replace

import pandas as pd

from viewfuse.data.dataset import Dataset
from viewfuse.data.view_data import ViewData
from viewfuse.errors import InputError, format_list
from viewfuse.formats.titles import matching
from viewfuse.settings import ReadSettings

MAX_GUESSED_VIEWS = 16
REST = "other"


def _by_prefix(titles: list[str]) -> dict[str, list[str]]:
    """Such as gene_ and lipid_, if most columns share one with others."""
    groups: dict[str, list[str]] = {}
    for title in titles:
        prefix = re.match(r"[^\W\d_][^\W_]*?(?=[_.:/ -]|\d+$)", title)
        groups.setdefault(prefix[0].casefold() if prefix else "", []).append(title)
    groups = {name: members for name, members in groups.items() if name and len(members) > 1}
    most_are_grouped = 2 * sum(map(len, groups.values())) >= len(titles)
    return groups if 2 <= len(groups) <= MAX_GUESSED_VIEWS and most_are_grouped else {}


def _refuse_unmatched(dataset: Dataset, settings: ReadSettings) -> None:
    titles = [title for table in dataset.tables.values() for title in table.columns]
    listed = {f"views.{name}": patterns for name, patterns in settings.views.items()}
    for key, patterns in (listed | {"keep": settings.keep, "types": list(settings.types)}).items():
        if key.removeprefix("views.") in dataset.views and not titles:
            continue  # it only names a folder of images
        for pattern in patterns:
            if not matching([*titles, *dataset.views], [pattern]) and "[" not in pattern:
                raise InputError(f"{dataset.source}: no column matches {pattern} (data.{key})")


def with_column_views(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Columns that no setting names stay in their table's view."""
    _refuse_unmatched(dataset, settings)
    parts: dict[str, list[ViewData]] = {}
    for name, data in dataset.views.items():
        groups = {view: matching(data.titles, listed) for view, listed in settings.views.items()}
        groups = {view: titles for view, titles in groups.items() if titles}
        if name == dataset.unsorted_view and not groups:
            groups = _by_prefix(data.titles)
        if not groups:
            parts.setdefault(name, []).append(data)
            continue
        taken = {title for titles in groups.values() for title in titles}
        if rest := [title for title in data.titles if title not in taken]:
            home = REST if name == dataset.unsorted_view else name
            groups[home] = [*groups.get(home, []), *rest]
        for view, titles in groups.items():
            is_taken = view in dataset.views and not dataset.views[view].titles
            part = ViewData(data.kind, data.values[titles])
            parts.setdefault(f"{view} features" if is_taken else view, []).append(part)
    views = {name: _joined(dataset, name, found) for name, found in parts.items()}
    return replace(dataset, views=views, unsorted_view=None)


def _joined(dataset: Dataset, name: str, parts: list[ViewData]) -> ViewData:
    if len(parts) == 1:
        return parts[0]
    table = pd.concat([part.values.reset_index(drop=True) for part in parts], axis=1)
    if twice := list(table.columns[table.columns.duplicated()]):
        raise InputError(
            f"{dataset.source}: data.views.{name} takes {format_list(twice)} from two tables. "
            "Rename one."
        )
    return ViewData(parts[0].kind, table)


def keep_views(dataset: Dataset, names: list[str]) -> Dataset:
    """Only those that `data.only` names, if it names any."""
    if unknown := [name for name in names if name not in dataset.views]:
        raise InputError(
            f"{dataset.source}: has no view {unknown[0]} (data.only); its views are "
            f"{format_list(list(dataset.views), 12)}"
        )
    return replace(dataset, views={name: dataset.views[name] for name in names or dataset.views})
