"""Match new data's views to those that a model was trained on."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset, ViewData
from viewfuse.errors import InputError, format_list
from viewfuse.formats.titles import column_key, match_titles
from viewfuse.views import View


def _has_all(data: ViewData, view: View) -> bool:
    return data.titles == view.titles or len(match_titles(view.titles, data.titles)) == len(
        view.titles
    )


def _by_titles(
    dataset: Dataset, views: list[View], found: dict[str, ViewData]
) -> dict[str, ViewData]:
    """Views made of whichever columns no other view has taken."""
    frames = []
    for data in dataset.views.values():
        owner = next((view for view in views if found.get(view.name) is data), None)
        taken = set(match_titles(owner.titles if owner else [], data.titles).values())
        if free := [title for title in data.titles if title not in taken]:
            frames.append(data.values[free].reset_index(drop=True))
    if not frames:
        return {}
    pool = ViewData(views[0].kind, pd.concat(frames, axis=1))
    # Bare numbers say nothing of which of several views a column belongs to.
    open_views = [
        view
        for view in views
        if view.name not in found and (len(views) == 1 or not all(map(str.isdigit, view.titles)))
    ]
    matched = {
        view.name: set(match_titles(view.titles, pool.titles).values()) for view in open_views
    }
    complete = [view.name for view in open_views if _has_all(pool, view)]
    for name, other in permutations(complete, 2):
        if matched[name] == matched[other]:
            raise InputError(f"{dataset.source}: could be the view {name} or {other}. Name it so.")
    wanted = set().union(*matched.values())
    if twice := [
        title for title in pool.values.columns[pool.values.columns.duplicated()] if title in wanted
    ]:
        raise InputError(
            f"{dataset.source}: several tables have the columns {format_list(twice)}. Name each "
            "table after its view."
        )
    rest = set(pool.titles).difference(*(matched[name] for name in complete))
    return {name: pool for name in matched if name in complete or matched[name] & rest}


def align_views(dataset: Dataset, views: Sequence[View], seen: Collection[str] = ()) -> Dataset:
    """Match views by name, else by their columns' names, else as the only one of their kind.

    A note names any that is left over, unless it was `seen` in training and left out there too.
    """
    aligned = _align(dataset, [view for view in views if view.source == view.name], seen)
    by_name = {view.name: aligned.views[view.source] for view in views}
    return replace(aligned, views=by_name)


def _align(dataset: Dataset, views: Sequence[View], seen: Collection[str]) -> Dataset:
    spare, stem = dict(dataset.views), Path(dataset.source).stem
    if len(spare) == 1 and any(column_key(view.name) == column_key(stem) for view in views):
        spare = {stem: spare.popitem()[1]}
    names = match_titles([view.name for view in views], spare)
    found = {
        view.name: spare.pop(names[view.name])
        for view in views
        if view.name in names and view.accepts(spare[names[view.name]].kind)
    }
    tables = [view for view in views if view.titles]
    complete = {
        view.name: data
        for view in tables
        if (data := found.get(view.name)) and (not data.titles or _has_all(data, view))
    }
    if len(complete) < len(tables) and (pooled := _by_titles(dataset, tables, complete)):
        found = {n: data for n, data in found.items() if n in complete or not data.titles} | pooled
        used = [title for view in tables if view.name in pooled for title in view.titles]
        spare = {name: data for name, data in spare.items() if not match_titles(used, data.titles)}
    for view in views:
        rivals = [other for other in views if other.kind == view.kind]
        candidates = [name for name, data in spare.items() if view.accepts(data.kind)]
        if view.name not in found and len(rivals) == len(candidates) == 1:
            found[view.name] = spare.pop(candidates[0])
    if not found:
        expected = format_list([f"{view.name} ({view.kind})" for view in views], 12)
        raise InputError(
            f"{dataset.source}: has the views {format_list(list(dataset.views), 12)}, but the "
            f"model reads {expected}. Name them as in training."
        )
    for view in tables:
        if (data := found.get(view.name)) and data.titles and not _has_all(data, view):
            present = match_titles(view.titles, data.titles)
            absent = [title for title in view.titles if title not in present]
            raise InputError(
                f"{dataset.source}: lacks the training columns {format_list(absent)} of the view "
                f"{view.name}. Add them, even if they are empty."
            )
        if data and len(data.titles) > len(view.titles):  # whether it is missing goes by its own
            own = list(match_titles(view.titles, data.titles).values())
            found[view.name] = ViewData(data.kind, data.values[own])
    aligned = {view.name: found.get(view.name) or view.missing(len(dataset)) for view in views}
    unread = [name for name in spare if name not in seen]
    notes = [f"Left out, as the model has no such view: {format_list(unread)}."] if unread else []
    return replace(dataset, views=aligned).with_notes(*notes)
