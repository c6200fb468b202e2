"""Describe a dataset as training would see it."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from viewfuse.data import EMPTY, IGNORED, Dataset, Split, make_split, subsample
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.learners import FitContext, learner_for
from viewfuse.loading import ReadRequest, read
from viewfuse.progress import Progress
from viewfuse.report.images import contact_sheet
from viewfuse.runtime import Runtime
from viewfuse.settings import Settings
from viewfuse.views import check_files, fit_views, probing_views, without_unreadable
from viewfuse.workflows.prepare import checked, with_classes

SHEET_SAMPLES = 36
OVERRIDES = {
    "feature": "data.ignore, data.types, data.views",
    "label": "--label",
    "id": "data.id, data.keep",
    "group": "data.group, data.keep",
    "split": "data.split, data.keep",
    "unused": "data.keep",
}


TYPE_WORDS = {
    "number": ("numbers", "it holds only numbers"),
    "category": ("categories", "it holds names"),
    "text": ("text", "it holds phrases or sentences"),
    "date": ("dates", "it holds dates or times"),
}


class Inspection(NamedTuple):
    summary: list[str]
    views: list[list[str]]
    columns: list[list[str]]
    notes: list[str]
    unreadable: list[str]
    sheet: Image.Image | None
    files: list[Path]


def _class_line(dataset: Dataset) -> str:
    sizes = Counter(() if dataset.labels is None else dataset.labels)
    listed = format_list([f"{name} ({sizes[name]:,})" for name in dataset.classes], 30)
    origin = f", from {dataset.label_source}" if dataset.label_source else ""
    return f"{len(dataset.classes)} classes{origin}: {listed}" if listed else "No labels."


def _column_table(dataset: Dataset) -> list[list[str]]:
    """A row for each way in which columns are used, so that a wide table takes only a few."""
    views = {name: set(data.titles) for name, data in dataset.views.items()}
    uses = defaultdict[tuple[str, str, str], dict[str, None]](dict)
    for table_name, table in dataset.tables.items():
        homes = sorted(views, key=lambda name: name != table_name)
        for title, column in table.columns.items():
            use, why, override = str(column.role), column.reason, OVERRIDES[column.role]
            if column.role == "feature":
                view = next((name for name in homes if title in views[name]), None)
                noun, why = TYPE_WORDS[column.type]
                use = f"{noun} in {view}"
                if column.reason:
                    use, why = "files", column.reason
                elif column.type in ("text", "date"):
                    use = f"{noun}, a view of its own"
                elif view is None:
                    use, why, override = "unused", "its view is not chosen", "data.only"
            elif column.reason in (IGNORED, EMPTY):
                override = "data.ignore" if column.reason == IGNORED else ""
            uses[use, why, override][title or "(untitled)"] = None
    rows = [[format_list(list(titles), 4), *use] for use, titles in uses.items()]
    return [["Columns", "Used as", "Because", "To change"], *rows]


def _split_line(dataset: Dataset, settings: Settings) -> str:
    try:
        split = make_split(dataset, settings.data, settings.seed)
    except InputError as error:
        return f"Cannot be trained on yet: {error}"
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in split._asdict().items())
    has_own = dataset.splits is not None and bool((dataset.splits != "train").any())
    origin = "from the data's own split" if has_own else "drawn by class"
    groups = "" if dataset.groups is None else f", keeping {len(set(dataset.groups))} groups whole"
    return f"Split: {sizes}, {origin}{groups}."


def inspect_data(path: Path, settings: Settings, progress: Progress) -> Inspection:
    try:
        dataset, summary = read(path, ReadRequest(settings.data)), []
    except UnclearLabel as error:
        dataset, summary = read(path, ReadRequest(settings.data, for_training=False)), [str(error)]
    dataset = with_classes(dataset, settings)
    summary = [f"{len(dataset):,} samples.", *(summary or [_class_line(dataset)])]
    files = list(dataset.files())
    dataset, problems = check_files(dataset, probing_views(dataset, settings), progress)
    dataset = checked(without_unreadable(dataset, problems, skip=True), settings)
    if dataset.labels is not None:
        summary.append(_split_line(dataset, settings))
    rows = np.arange(len(dataset))
    views = {name: data for name, data in dataset.views.items() if data.present.any()}
    used = replace(dataset, views=views)
    context, everything = FitContext(used, rows, Runtime.on()), Split(rows, rows[:0], rows[:0])
    plan = learner_for(settings).complete(context, settings, everything)
    shown = subsample(dataset, rows, SHEET_SAMPLES, 0)
    table, thumbnails = [["View", "Kind", "Holds"]], list[list[Image.Image]]([] for _ in shown)
    for view in fit_views(used, rows, plan):
        data = used.views[view.name]
        for images, sample in zip(thumbnails, view.open(data, 0)(shown).numpy(), strict=True):
            images += filter(None, [view.thumbnail(sample)])
        dataset = dataset.with_notes(*view.notes_on_data(data, settings))
        table.append([view.name, view.kind, view.describe(data, settings)])
    captions = (dataset.names if dataset.labels is None else dataset.labels)[shown]
    sheet = contact_sheet(list(zip(captions, thumbnails, strict=True))) if thumbnails[0] else None
    columns, unreadable = _column_table(dataset), [text for _, text in problems]
    return Inspection(summary, table, columns, list(dataset.notes), unreadable, sheet, files)
