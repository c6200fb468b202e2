"""Read new data, from files or from memory, as the views that a model was trained on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from viewfuse.data import Dataset, Schema, with_column_views
from viewfuse.errors import InputError, format_list, warn
from viewfuse.loading import ReadRequest, Views, align_views, from_memory, read
from viewfuse.progress import Progress
from viewfuse.settings import Overrides, ReadSettings, Settings
from viewfuse.views import View, check_files, unpack_views, without_unreadable


def _is_whole_view(item: Any, view: View) -> bool:
    """Rather than one sample, which a list of one could hold too."""
    if isinstance(item, list | pd.Series):
        return view.takes_items
    return isinstance(item, pd.DataFrame) or getattr(item, "ndim", 0) == view.example().ndim


def _by_name(data: Any, model_views: Sequence[View], schema: Schema) -> Mapping[str, Any]:
    """The schema also names any view that training left out or regrouped."""
    views = [view.name for view in model_views if view.source == view.name]
    names, listed = schema.inputs or views, format_list(views, 12)
    data = data.by_name if isinstance(data, Views) else data
    if isinstance(data, Mapping):
        known = {*names, *views, *schema.settings.kinds}
        if unknown := [n for n in data if str(n) not in known and data[n] is not None]:
            raise InputError(f"the model has no view {unknown[0]}; it has {listed}")
        return data
    if isinstance(data, pd.DataFrame):
        return {views[0] if len(views) == 1 else "the data frame": data}
    is_list = isinstance(data, Sequence) and len(data) in (len(names), len(views))
    if is_list and (len(data) > 1 or _is_whole_view(data[0], model_views[0])):
        return dict(zip(names if len(data) == len(names) else views, data, strict=True))
    if len(views) > 1:
        raise InputError(f"give a dict or a list with the {len(views)} views {listed}")
    return {views[0]: data}


def read_new_data(
    data: Any,
    views: Sequence[View],
    schema: Schema,
    overrides: Overrides | None,
    progress: Progress | None,
) -> Dataset:
    widths = {view.name: count for view in views if (count := view.column_count)}
    settings, is_path = schema.settings, isinstance(data, str | os.PathLike)
    if is_path:
        saved = Settings().updated({"data": schema.settings.model_dump()})
        settings = saved.updated(overrides or {}).data
    request = ReadRequest(settings, False, schema, widths)
    loaded = (
        read(Path(data), request)
        if is_path
        else from_memory(_by_name(data, views, schema), request)
    )
    if loaded.unsorted_view and sum(bool(x.column_count and not x.titles) for x in views) > 1:
        # A model trained on arrays knows no titles, so prefixes such as view1_ must tell.
        loaded = with_column_views(loaded, ReadSettings())
    dataset = align_views(unpack_views(loaded), views, schema.settings.kinds)
    if getattr(settings, "skip_unreadable", False):
        _, problems = check_files(dataset, views, progress or Progress())
        dataset = without_unreadable(dataset, problems, skip=True)
    may_be_unaware = is_path or isinstance(data, pd.DataFrame)  # None in a list is meant
    warn(*dataset.notes, *(dataset.missing_view_notes() if may_be_unaware else []))
    warn(*(note for view in views for note in view.notes_on_new(dataset.views[view.name])))
    return dataset
