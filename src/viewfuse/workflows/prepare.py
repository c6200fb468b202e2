"""From loaded samples to a dataset that is safe to train on, with everything noteworthy said."""

from viewfuse.data import (
    Dataset,
    Schema,
    check_columns,
    check_copies,
    keep_views,
    labelled_rows,
    notes_on_blocks,
    notes_on_odd_classes,
    notes_on_unused_columns,
    with_column_views,
    with_tidy_labels,
    with_time_split,
)
from viewfuse.errors import format_list, warn
from viewfuse.loading import ReadRequest, Source, read
from viewfuse.progress import Progress
from viewfuse.settings import ReadSettings, Settings
from viewfuse.views import (
    check_files,
    probing_views,
    unpack_views,
    with_meanings,
    without_unreadable,
)

# What these say of the training file is kept in its dialect, where a new file may overrule it.
_DIALECT_SETTINGS = {"separator": None, "decimal": None, "header": None}


def with_classes(loaded: Dataset, settings: Settings) -> Dataset:
    """The dataset with one spelling for each class, and a view for each image in a file."""
    if settings.data.exact_labels:
        return unpack_views(loaded)
    dataset = with_tidy_labels(unpack_views(loaded))
    return dataset.with_notes(*notes_on_odd_classes(dataset))


def checked(dataset: Dataset, settings: Settings) -> Dataset:
    """The dataset after the leak check, with its final views and all of its notes."""
    dataset = with_column_views(check_columns(dataset, settings.data), settings.data)
    dataset = check_copies(keep_views(dataset, settings.data.only))
    if settings.data.split_by and dataset.labels is not None:
        dataset = with_time_split(dataset, settings.data)
    notes = [*notes_on_unused_columns(dataset.tables), *dataset.missing_view_notes()]
    notes += notes_on_blocks(dataset)
    if dataset.groups is not None and 2 * (loose := (dataset.groups == "").sum()) > len(dataset):
        notes.append(f"{loose} samples have no group, so they may fall on any side of a split.")
    if dataset.labels is not None and (blank := list(dataset.names[dataset.labels == ""])):
        who = (
            f"{len(blank)} samples have no label, and are"
            if blank[1:]
            else "1 sample has no label, and is"
        )
        notes.append(f"{who} not used: {format_list(blank, 3)}.")
    return with_meanings(dataset.with_notes(*notes), settings)


def prepare(loaded: Dataset, settings: Settings, progress: Progress) -> tuple[Dataset, Schema]:
    """Check the labels, the files and for leaks, and issue the notes as warnings."""
    kinds = {name: data.kind for name, data in loaded.views.items()}
    dataset = with_classes(loaded, settings)
    del loaded  # its tables can be freed once their columns are sorted into views
    labelled_rows(dataset)
    dataset, problems = check_files(dataset, probing_views(dataset, settings), progress)
    dataset = checked(
        without_unreadable(dataset, problems, settings.data.skip_unreadable), settings
    )
    views = format_list([f"{name} ({data.kind})" for name, data in dataset.views.items()], 12)
    progress.status(
        f"Read {len(dataset):,} samples of {len(dataset.classes)} classes. Views: {views}."
    )
    if (dataset.label_source or "label").casefold() != "label":
        progress.status(f"The classes come from {dataset.label_source}.")
    if dataset.groups is not None:
        groups = len(set(dataset.groups))
        what = "periods of time" if dataset.groups_are_periods else "groups"
        progress.status(f"Each of {groups:,} {what} stays on one side of every split.")
    warn(*dataset.notes)
    given = settings.data.model_dump(include=set(ReadSettings.model_fields))
    given |= _DIALECT_SETTINGS | {"label": dataset.label_source, "kinds": kinds}
    return dataset, Schema(settings=ReadSettings.model_validate(given), tables=dataset.tables)


def open_dataset(source: Source, settings: Settings, progress: Progress) -> tuple[Dataset, Schema]:
    return prepare(read(source, ReadRequest(settings.data)), settings, progress)
