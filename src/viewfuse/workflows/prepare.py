"""From loaded samples to a dataset that is safe to train on, with everything noteworthy said."""

from pathlib import Path

from viewfuse.data import Dataset, Schema, check_leaks, labelled_rows, notes_on_unused_columns
from viewfuse.errors import format_list, warn
from viewfuse.loading import ReadRequest, read
from viewfuse.progress import Progress
from viewfuse.settings import ReadSettings, Settings
from viewfuse.views import find_unreadable, probing_views, without_unreadable


def checked(dataset: Dataset, settings: Settings) -> Dataset:
    """The dataset after the leak check, with all of its notes."""
    dataset = check_leaks(dataset, settings.data)
    notes = [*notes_on_unused_columns(dataset.tables), *dataset.missing_view_notes()]
    if dataset.labels is not None and (blank := list(dataset.names[dataset.labels == ""])):
        notes.append(
            f"{len(blank)} samples have no label, and are not used: {format_list(blank, 3)}."
        )
    return dataset.with_notes(*notes)


def prepare(loaded: Dataset, settings: Settings, progress: Progress) -> tuple[Dataset, Schema]:
    """Check the labels, the files and for leaks, and issue the notes as warnings."""
    labelled_rows(loaded)
    problems = find_unreadable(loaded, probing_views(loaded, settings), progress)
    dataset = checked(without_unreadable(loaded, problems, settings.data.skip_unreadable), settings)
    views = format_list([f"{name} ({data.kind})" for name, data in dataset.views.items()], 12)
    progress.status(
        f"Read {len(dataset):,} samples of {len(dataset.classes)} classes. Views: {views}."
    )
    if (dataset.label_source or "label").casefold() != "label":
        progress.status(f"The classes come from {dataset.label_source}.")
    if dataset.groups is not None:
        groups = len(set(dataset.groups))
        progress.status(f"Each of {groups:,} groups stays on one side of every split.")
    warn(*dataset.notes)
    given = settings.data.model_dump(include=set(ReadSettings.model_fields))
    kinds = {name: data.kind for name, data in loaded.views.items()}
    saved = ReadSettings.model_validate(given | {"label": loaded.label_source, "kinds": kinds})
    return dataset, Schema(settings=saved, tables=dataset.tables)


def open_dataset(path: Path, settings: Settings, progress: Progress) -> tuple[Dataset, Schema]:
    return prepare(read(path, ReadRequest(settings.data)), settings, progress)
