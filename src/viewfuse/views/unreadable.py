"""Find damaged files before any time is spent on the others."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from viewfuse.data import Dataset
from viewfuse.errors import InputError, format_list
from viewfuse.progress import Progress
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.decoding import DECODING_THREADS
from viewfuse.views.kinds import fit_views

CHUNK = 256  # files in the queue at once, so that Ctrl-C need not wait for all of them


def probing_views(dataset: Dataset, settings: Settings) -> list[View]:
    """The views at their cheapest, which is enough to tell whether a file opens."""
    tiny = settings.updated({"images.size": 8, "images.crop": None})
    return fit_views(dataset, np.arange(len(dataset)), tiny)


def _problem(view: View, item: object) -> str:
    try:
        view.decode(item)
    except InputError as error:
        return str(error)
    return ""


def find_unreadable(
    dataset: Dataset, views: Sequence[View], progress: Progress
) -> list[tuple[int, str]]:
    """Decode every file, and give the row and the error message of each that fails."""
    problems = []
    for view in (view for view in views if dataset.views[view.name].needs_decoding):
        data = dataset.views[view.name]
        rows = np.flatnonzero(data.present)
        with (
            ThreadPoolExecutor(DECODING_THREADS) as workers,
            progress.task(f"Checking {view.name}", len(rows)) as advance,
        ):
            for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
                messages = workers.map(partial(_problem, view), data.take(chunk).values)
                problems += [(row, text) for row, text in zip(chunk, messages, strict=True) if text]
                advance(len(chunk))
    return problems


def without_unreadable(dataset: Dataset, problems: list[tuple[int, str]], skip: bool) -> Dataset:
    """Refuse the damaged files, or with `skip` leave their samples out and note it."""
    if not problems:
        return dataset
    rows = sorted({row for row, _ in problems})
    if not skip or len(rows) == len(dataset):
        others = f" {len(problems) - 1} more cannot be read; inspect lists them."
        raise InputError(problems[0][1] + (others if len(problems) > 1 else ""))
    note = f"Skipped {len(rows)} unreadable samples: {format_list(list(dataset.names[rows]))}."
    return dataset.take(np.setdiff1d(np.arange(len(dataset)), rows)).with_notes(note)
