"""The kinds of view, by name."""

from dataclasses import replace
from typing import Any

from viewfuse.data import Dataset, Rows, ViewData
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.depth import Depth
from viewfuse.views.mesh import Mesh
from viewfuse.views.photo import Photo
from viewfuse.views.ring import Ring
from viewfuse.views.table import Table

KINDS: dict[str, type[View]] = {view.kind: view for view in (Table, Photo, Depth, Mesh, Ring)}
"""From general to specific: the last kind that recognises a view's values gets it."""


def sample_suffixes() -> set[str]:
    """Of the files that hold one sample each."""
    return {suffix for kind in KINDS.values() for suffix in kind.suffixes}


def make_view_data(name: str, values: Any, kind: str | None, notes: list[str]) -> ViewData:
    """`values` as the given kind, or else as the kind that they look like."""
    kind = kind or next(k for k in reversed(KINDS) if KINDS[k].recognises(name, values, notes))
    return ViewData(kind, KINDS[kind].arrange(name, values))


def unpack_views(dataset: Dataset) -> Dataset:
    """The dataset with a view for each of the images that one file holds."""
    views, notes = dict[str, ViewData](), list[str]()
    for name, data in dataset.views.items():
        views |= KINDS[data.kind].unpack(name, data, notes)
    return replace(dataset, views=views).with_notes(*notes) if notes else dataset


def fit_views(dataset: Dataset, rows: Rows, settings: Settings) -> list[View]:
    """The views that the settings use, fitted on `rows`."""
    used = {name: dataset.views[name] for name in settings.data.only or dataset.views}
    return [KINDS[data.kind].fit(name, data, rows, settings) for name, data in used.items()]
