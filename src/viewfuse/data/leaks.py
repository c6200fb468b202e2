"""The one check for leaks: whatever would let a model score well without learning.

Every dataset passes through it before training, whatever it was read from. `copies` has its
second half, which looks at rows.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from viewfuse.data.columns import Place, Verdict, places, with_columns, without_columns
from viewfuse.data.dataset import Dataset, texts
from viewfuse.data.grouping import with_groups
from viewfuse.data.identifiers import is_token, labels_run_in_blocks, suspects, why_unique
from viewfuse.data.label_copies import find_label_copies, gaps_copy_label
from viewfuse.data.view_data import Rows
from viewfuse.formats.titles import match_titles, matching
from viewfuse.settings import ReadSettings

LABEL_COPY = Verdict("unused", "it is a copy of the label")


def _kept(dataset: Dataset, settings: ReadSettings) -> set[Place]:
    """The columns that the user vouches for: by `data.keep`, or by name in `data.views`."""
    if not (settings.keep or settings.views):
        return set()
    whole_views = [Place(name, 0, name) for name, data in dataset.views.items() if data.is_column]
    everything = [*places(dataset), *whole_views]
    titles = [place.title for place in everything]
    kept = set(matching([*titles, *dataset.views], settings.vouched_titles))
    return {place for place in everything if place.title in kept or place.view in kept}


def _without_ids(dataset: Dataset, kept: set[Place]) -> Dataset:
    """The first id names the samples, if nothing does yet."""
    verdicts, ids, notes = {}, dataset.ids, []
    runs_in_blocks = labels_run_in_blocks(dataset)
    for place, cells in suspects(dataset, kept):
        if not (reason := why_unique(place.title, cells, runs_in_blocks)):
            continue
        is_name = cells.nunique() == len(cells) and (cells.dtype != object or is_token(cells))
        if ids is None and is_name and dataset.views[place.view].titles:
            verdicts[place], ids = Verdict("id", reason), texts(cells)
            notes.append(
                f"{place.title} is left out as an id, and names the samples: {reason}. To use it "
                "as a feature, list it in data.keep."
            )
        else:
            verdicts[place] = Verdict("unused", reason)
    return replace(without_columns(dataset, verdicts), ids=ids).with_notes(*notes)


def _without_telling_gaps(dataset: Dataset, rows: Rows, kept: set[Place]) -> Dataset:
    """Leave out any view of texts or dates that only one class has."""
    labels = pd.Series(dataset.targets(dataset.classes)[rows])
    views = {
        name: data
        for name, data in dataset.views.items()
        if Place(name, 0, name) in kept
        or not (data.is_column and gaps_copy_label(~data.present[rows], labels))
    }
    if not views or not (leaving := [name for name in dataset.views if name not in views]):
        return dataset
    for table_name, table in dataset.tables.items():
        titles = match_titles(leaving, table.columns).values()
        columns = {t: table.columns[t].updated(LABEL_COPY._asdict()) for t in titles}
        dataset = with_columns(dataset, table_name, columns)
    return replace(dataset, views=views)


def check_columns(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """The dataset without ids and copies of the label, and with the groups that it shows."""
    if dataset.labels is None or len(dataset.classes) < 2:
        return dataset
    rows = np.setdiff1d(np.flatnonzero(dataset.labels != ""), dataset.test_rows)
    copies = find_label_copies(dataset, rows, _kept(dataset, settings)) if len(rows) > 1 else []
    dataset = without_columns(dataset, dict.fromkeys(copies, LABEL_COPY))
    dataset = _without_telling_gaps(dataset, rows, _kept(dataset, settings))
    dataset = _without_ids(dataset, _kept(dataset, settings))
    return with_groups(dataset, _kept(dataset, settings), may_be_long=not settings.group)
