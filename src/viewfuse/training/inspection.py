"""Describe a dataset as training would see it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from viewfuse.config import Config
from viewfuse.data.checking import gaps, unreadable
from viewfuse.data.dataset import Dataset, Request
from viewfuse.data.sources import read
from viewfuse.data.splits import Split, make_split, thin
from viewfuse.errors import InputError, UnclearLabel, some
from viewfuse.progress import Progress
from viewfuse.report.pictures import contact_sheet
from viewfuse.training.bench import Bench
from viewfuse.training.plan import resolve
from viewfuse.training.runtime import Runtime
from viewfuse.views.kinds import KINDS
from viewfuse.views.pictures import Pictures

SHEET_SAMPLES = 36


class Inspection(NamedTuple):
    summary: list[str]
    views: list[list[str]]
    notes: list[str]
    unreadable: list[str]
    sheet: Image.Image | None


def _class_line(dataset: Dataset) -> str:
    sizes = Counter(() if dataset.labels is None else dataset.labels)
    listed = some([f"{name} ({sizes[name]:,})" for name in dataset.classes], 30)
    origin = f", from {dataset.label_source}" if dataset.label_source else ""
    return f"{len(dataset.classes)} classes{origin}: {listed}" if listed else "No labels."


def _split_line(dataset: Dataset, config: Config) -> str:
    try:
        split = make_split(dataset, config.data, config.seed)
    except InputError as error:
        return f"Cannot be trained on yet: {error}"
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in split._asdict().items())
    own = dataset.splits is not None and bool((dataset.splits != "train").any())
    origin = "from the data's own split" if own else "drawn by class"
    groups = "" if dataset.groups is None else f", keeping {len(set(dataset.groups))} groups whole"
    return f"Split: {sizes}, {origin}{groups}."


def inspect_data(path: Path, config: Config, progress: Progress) -> Inspection:
    try:
        dataset, summary = read(path, Request(config.data)), []
    except UnclearLabel as error:
        dataset, summary = read(path, Request(config.data, needs_labels=False)), [str(error)]
    summary = [f"{len(dataset):,} samples.", *(summary or [_class_line(dataset)])]
    problems = list(unreadable(dataset, config, progress))
    sound = np.setdiff1d(np.arange(len(dataset)), [row for row, _ in problems])
    messages = [message for _, message in problems]
    if not len(sound):
        raise InputError(messages[0])
    dataset = dataset.take(sound) if problems else dataset
    if dataset.labels is not None:
        summary.append(_split_line(dataset, config))
    rows = np.arange(len(dataset))
    used = replace(dataset, views={n: c for n, c in dataset.views.items() if c.present.any()})
    plan = resolve(Bench(used, rows, Runtime.on()), config, Split(rows, rows[:0], rows[:0]))
    shown = thin(dataset, rows, SHEET_SAMPLES, 0)
    table, pictures = [["View", "Kind", "Holds"]], []
    for name, column in used.views.items():
        view = KINDS[column.kind].fit(name, column, rows, plan)
        store = view.open(column, 0)
        table.append([name, column.kind, view.describe(column, config)])
        if isinstance(view, Pictures):
            pictures.append(store(shown).numpy())
    captions = dataset.names if dataset.labels is None else dataset.labels
    samples = [(captions[row], [own[place] for own in pictures]) for place, row in enumerate(shown)]
    sheet = contact_sheet(samples) if pictures else None
    return Inspection(summary, table, [*dataset.notes, *gaps(dataset)], messages, sheet)
