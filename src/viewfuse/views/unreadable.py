"""Find damaged files before any time is spent on the others."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from viewfuse.data import Dataset
from viewfuse.errors import InputError, format_list
from viewfuse.progress import Progress
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.decoding import DECODING_THREADS
from viewfuse.views.kinds import fit_views

CHUNK = 256  # files in the queue at once, so that Ctrl-C need not wait for all of them


Problems = list[tuple[int, str]]
"""The row and the error message of each file that cannot be read."""


def probing_views(dataset: Dataset, settings: Settings) -> list[View]:
    """The views of files at their cheapest, which is enough to tell whether a file opens."""
    names = [name for name, data in dataset.views.items() if data.needs_decoding]
    tiny = settings.updated({"images.size": 8, "images.crop": None, "data.only": names})
    return fit_views(dataset, np.arange(len(dataset)), tiny) if names else []


def _digest_or_problem(check: Callable[[Any], int], item: Any) -> int | str:
    try:
        return check(item)
    except InputError as error:
        return str(error)


def check_files(
    dataset: Dataset, views: Sequence[View], progress: Progress
) -> tuple[Dataset, Problems]:
    """Decode every file. The dataset comes back with digests of what the files hold."""
    problems, checked = [], {}
    for view in (view for view in views if dataset.views[view.name].needs_decoding):
        data = dataset.views[view.name]
        rows, digests = np.flatnonzero(data.present), np.zeros(len(data), dtype=np.uint64)
        check = partial(_digest_or_problem, view.checker(data))
        with (
            ThreadPoolExecutor(DECODING_THREADS) as workers,
            progress.task(f"Checking {view.name}", len(rows)) as advance,
        ):
            for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
                results = workers.map(check, data.take(chunk).values)
                for row, result in zip(chunk, results, strict=True):
                    if isinstance(result, str):
                        problems.append((int(row), result))
                    else:
                        digests[row] = result
                advance(len(chunk))
        checked[view.name] = replace(data, decoded_digests=digests)
    return replace(dataset, views=dataset.views | checked), problems


def without_unreadable(dataset: Dataset, problems: Problems, skip: bool) -> Dataset:
    """Refuse the damaged files, or with `skip` leave their samples out and note it."""
    if not problems:
        return dataset
    rows = sorted({row for row, _ in problems})
    if not skip or len(rows) == len(dataset):
        others = f" {len(problems) - 1} more cannot be read; inspect lists them."
        raise InputError(problems[0][1] + (others if len(problems) > 1 else ""))
    note = f"Skipped {len(rows)} unreadable samples: {format_list(list(dataset.names[rows]))}."
    return dataset.take(np.setdiff1d(np.arange(len(dataset)), rows)).with_notes(note)
