"""The kinds of view, by name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from viewfuse.data import Dataset, Rows, ViewData
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.column import ColumnView, with_views_of_columns
from viewfuse.views.dates import Dates
from viewfuse.views.depth import Depth
from viewfuse.views.meaning import Meaning
from viewfuse.views.mesh import Mesh
from viewfuse.views.photo import Photo
from viewfuse.views.ring import Ring
from viewfuse.views.series import TimeSeries
from viewfuse.views.sound import Sound
from viewfuse.views.table import Table
from viewfuse.views.text import Text

KINDS: dict[str, type[View]] = {
    view.kind: view
    for view in (Table, Photo, Depth, Mesh, Ring, TimeSeries, Sound, Text, Meaning, Dates)
}
"""From general to specific: the last kind that recognises a view's values gets it."""


def sample_suffixes() -> set[str]:
    """Of the files that hold one sample each."""
    return {suffix for kind in KINDS.values() for suffix in kind.suffixes}


def usual_view_name(path: Path) -> str:
    """Such as image or sound, for a sample's file."""
    suffix, kinds = path.suffix.lower(), KINDS.values()
    found = [kind for kind in kinds if suffix in kind.suffixes]
    return (found or [kind for kind in kinds if kind.reads_tables])[0].usual_name


def make_view_data(name: str, values: Any, kind: str | None, notes: list[str]) -> ViewData:
    """`values` as the given kind, or else as the kind that they look like."""
    kind = kind or next(k for k in reversed(KINDS) if KINDS[k].recognises(name, values, notes))
    return ViewData(kind, KINDS[kind].arrange(name, values))


def unpack_views(dataset: Dataset) -> Dataset:
    """The dataset with a view for each of the images that one file holds, and for each column of
    text or dates.
    """
    of_columns = [kind for kind in KINDS.values() if issubclass(kind, ColumnView)]
    dataset = with_views_of_columns(dataset, of_columns)
    views, notes = dict[str, ViewData](), list[str]()
    for name, data in dataset.views.items():
        views |= KINDS[data.kind].unpack(name, data, notes)
    return replace(dataset, views=views).with_notes(*notes) if notes else dataset


def fit_views(dataset: Dataset, rows: Rows, settings: Settings) -> list[View]:
    """The views that the settings use, fitted on `rows`."""
    used = {name: dataset.views[name] for name in settings.data.only or dataset.views}
    return [KINDS[data.kind].fit(name, data, rows, settings) for name, data in used.items()]
