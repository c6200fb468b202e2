"""Match new data's views to those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset, ViewData
from viewfuse.errors import InputError, format_list
from viewfuse.formats.csv import column_key
from viewfuse.views import View


def _keys(holder: View | ViewData) -> set[str]:
    return set(map(column_key, holder.titles))


def _by_titles(
    dataset: Dataset, views: list[View], found: dict[str, ViewData]
) -> dict[str, ViewData]:
    """Views made of whichever columns no other view has taken."""
    wanted = {view.name: _keys(view) for view in views}
    frames = []
    for data in dataset.views.values():
        taken = next((wanted[name] for name in wanted if found.get(name) is data), set())
        if free := [title for title in data.titles if column_key(title) not in taken]:
            frames.append(data.values[free].reset_index(drop=True))
    if not frames:
        return {}
    pool = ViewData(views[0].kind, pd.concat(frames, axis=1))
    # Bare numbers say nothing of which view a column belongs to.
    named = [
        name for name in wanted if name not in found and not all(map(str.isdigit, wanted[name]))
    ]
    complete = [name for name in named if wanted[name] <= _keys(pool)]
    for name, other in permutations(complete, 2):
        if wanted[name] == wanted[other]:
            raise InputError(f"{dataset.source}: could be the view {name} or {other}. Name it so.")
    rest = _keys(pool).difference(*(wanted[name] for name in complete))
    return {name: pool for name in named if name in complete or wanted[name] & rest}


def align_views(dataset: Dataset, views: Sequence[View]) -> Dataset:
    """Match views by name, else by their columns' names, else as the only one of their kind."""
    spare = {column_key(name): data for name, data in dataset.views.items()}
    stem = column_key(Path(dataset.source).stem)
    if len(spare) == 1 and any(column_key(view.name) == stem for view in views):
        spare = {stem: spare.popitem()[1]}
    found = {
        view.name: spare.pop(key)
        for view in views
        if (key := column_key(view.name)) in spare and view.accepts(spare[key].kind)
    }
    tables = [view for view in views if view.titles]
    complete = {
        view.name: data
        for view in tables
        if (data := found.get(view.name)) and (not data.titles or _keys(data) >= _keys(view))
    }
    if len(complete) < len(tables) and (pooled := _by_titles(dataset, tables, complete)):
        found = {n: data for n, data in found.items() if n in complete or not data.titles} | pooled
        spare = {name: data for name, data in spare.items() if not data.titles}
    for view in views:
        rivals = [other for other in views if other.kind == view.kind]
        candidates = [data for data in spare.values() if view.accepts(data.kind)]
        if view.name not in found and len(rivals) == len(candidates) == 1:
            found[view.name] = candidates[0]
    if not found:
        expected = format_list([f"{view.name} ({view.kind})" for view in views], 12)
        raise InputError(
            f"{dataset.source}: has the views {format_list(list(dataset.views), 12)}, but the "
            f"model reads {expected}. Name them as in training."
        )
    aligned = {view.name: found.get(view.name) or view.missing(len(dataset)) for view in views}
    return replace(dataset, views=aligned)
