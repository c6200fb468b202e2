"""Find what is wrong with a dataset before any time is spent on it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from viewfuse.config import Config
from viewfuse.data.dataset import Dataset
from viewfuse.errors import InputError, some
from viewfuse.progress import Progress
from viewfuse.views.kinds import KINDS
from viewfuse.views.pictures import DECODERS, Pictures

CHUNK = 256


def unreadable(dataset: Dataset, config: Config, progress: Progress) -> Iterator[tuple[int, str]]:
    """Decode every file, yielding the row and the message for each that fails."""
    tiny = config.updated({"images.size": 8, "images.crop": None})
    for name, column in dataset.views.items():
        rows = np.flatnonzero(column.present)
        view = KINDS[column.kind].fit(name, column, rows, tiny) if column.in_files else None
        if not isinstance(view, Pictures):
            continue

        def problem(row: int, view: Pictures = view, items: list[object] = column.values) -> str:
            try:
                view.decode(items[row])
            except InputError as error:
                return str(error)
            return ""

        with (
            ThreadPoolExecutor(DECODERS) as workers,
            progress.task(f"Checking {name}", len(rows)) as advance,
        ):
            for start in range(0, len(rows), CHUNK):
                chunk = rows[start : start + CHUNK]
                found = zip(chunk, workers.map(problem, chunk), strict=True)
                yield from ((int(row), message) for row, message in found if message)
                advance(len(chunk))


def usable(dataset: Dataset, config: Config, progress: Progress) -> Dataset:
    """The dataset, once every file is known to open. Whatever is left out is noted."""
    problems = dict(unreadable(dataset, config, progress))
    if problems and not config.data.skip_unreadable:
        others = f" {len(problems) - 1} more cannot be read; inspect lists them." * (
            len(problems) > 1
        )
        raise InputError(next(iter(problems.values())) + others)
    if problems:
        skipped = some(list(dataset.names[list(problems)]))
        dataset = dataset.take(np.setdiff1d(np.arange(len(dataset)), list(problems)))
        dataset = dataset.noting(f"Skipped {len(problems)} unreadable samples: {skipped}.")
    return dataset


def gaps(dataset: Dataset) -> list[str]:
    notes = []
    for name, column in dataset.views.items():
        if not column.present.any():
            notes.append(f"No sample has the view {name}, so the other views decide.")
        elif lacking := list(dataset.names[~column.present]):
            notes.append(f"{len(lacking)} samples lack the view {name}: {some(lacking, 3)}.")
    if dataset.labels is not None and (blank := list(dataset.names[dataset.labels == ""])):
        notes.append(f"{len(blank)} samples have no label, and are not used: {some(blank, 3)}.")
    if (
        dataset.splits is not None
        and dataset.labels is not None
        and (copies := _copies_across_splits(dataset))
    ):
        notes.append(
            f"{len(copies)} held-out samples duplicate a training sample, which flatters the "
            f"accuracy: {some(copies, 3)}."
        )
    return notes


def _copies_across_splits(dataset: Dataset) -> list[str]:
    content = list(zip(*(column.digests for column in dataset.views.values()), strict=True))
    trained = dataset.splits == "train"
    seen = {content[row] for row in np.flatnonzero(trained)}
    names = dataset.names
    return [names[row] for row in np.flatnonzero(~trained) if content[row] in seen]
