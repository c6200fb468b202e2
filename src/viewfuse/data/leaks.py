"""The one check for leaks: whatever would let a model score well without learning.

Every dataset passes through it before training, whatever it was read from. `copies` has its
second half, which looks at rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from viewfuse.data.columns import (
    Place,
    Verdict,
    cells_at,
    places,
    tabular_views,
    with_columns,
    without_columns,
)
from viewfuse.data.copies import copy_codes
from viewfuse.data.dataset import Dataset, Texts, texts
from viewfuse.data.groups import (
    ENOUGH_GROUPS,
    TIED,
    GroupFinder,
    could_be_groups,
    linked,
    value_codes,
    why_groups,
)
from viewfuse.data.id_titles import hints_at_id, names_entities, names_samples
from viewfuse.data.identifiers import is_token, suspects, why_unique
from viewfuse.data.label_copies import find_label_copies
from viewfuse.data.schema import Column
from viewfuse.data.view_data import Rows, ViewData
from viewfuse.errors import InputError, format_list
from viewfuse.formats.titles import column_key, matching
from viewfuse.settings import ReadSettings

LABEL_COPY = Verdict("unused", "it is a copy of the label")


class _Candidate(NamedTuple):
    """Something that may say whom a sample comes from. Only a column has a `place`."""

    title: str
    cells: pd.Series
    codes: Rows
    place: Place | None = None


def group_codes(dataset: Dataset) -> Rows:
    """A number per sample, shared by those that must stay on one side of every split."""
    codings = [] if dataset.copies is None else [dataset.copies]
    if dataset.groups is not None:
        codings.append(value_codes(dataset.groups))
    return linked(len(dataset), codings)


def groups_across_splits(dataset: Dataset, groups: pd.Series | Texts) -> list[str]:
    """The groups that lie on several sides of the data's own split."""
    if dataset.splits is None:
        return []
    codes = value_codes(groups)
    is_used = (codes >= 0) & (dataset.splits != "") & (dataset.targets(dataset.classes) >= 0)
    sides = pd.Series(dataset.splits[is_used]).groupby(codes[is_used]).transform("nunique")
    return list(dict.fromkeys(texts(groups[is_used][sides.to_numpy() > 1])))


def _kept(dataset: Dataset, settings: ReadSettings) -> set[Place]:
    """The columns that the user vouches for: by `data.keep`, or by name in `data.views`."""
    if not (settings.keep or settings.views):
        return set()
    everything = list(places(dataset))
    titles = [place.title for place in everything]
    named = [title for listed in settings.views.values() for title in listed if "*" not in title]
    kept = set(matching([*titles, *dataset.views], [*settings.keep, *named]))
    return {place for place in everything if place.title in kept or place.view in kept}


def _without_ids(dataset: Dataset, kept: set[Place]) -> Dataset:
    """The first id names the samples, if nothing does yet."""
    verdicts, ids, notes = {}, dataset.ids, []
    for place, cells in suspects(dataset, kept):
        if not (reason := why_unique(place.title, cells)):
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


def _folder_names(dataset: Dataset) -> Iterator[pd.Series]:
    """Where a table gives the labels, the files' folders may be patients."""
    for data in dataset.views.values() if dataset.label_source and dataset.groups is None else []:
        if data.needs_decoding:
            files = [item[0] if isinstance(item, list) else item for item in data.values]
            parts = [file.parts[-2::-1] if isinstance(file, Path) else () for file in files]
            for level in (0, 1):
                yield pd.Series([(*names, None, None)[level] for names in parts], dtype=object)
            return


def _group_candidates(dataset: Dataset, kept: set[Place]) -> list[_Candidate]:
    """The likeliest first: by title, and then the finest."""
    columns = [(place.title, cells, place) for place, cells in suspects(dataset, kept)]
    others = [("the files' folder", cells, None) for cells in _folder_names(dataset)]
    if dataset.ids is not None:
        others.append(("id", pd.Series(dataset.ids, dtype=object), None))
    found = [_Candidate(t, cells, value_codes(cells), at) for t, cells, at in columns + others]
    found = [each for each in found if could_be_groups(each.title, each.cells, each.codes)]
    return sorted(
        found,
        key=lambda c: (
            not names_entities(c.title),
            c.cells.dtype != object,
            -c.codes.max(),
            c.title,
        ),
    )


def _refuse_long_table(dataset: Dataset, candidate: _Candidate) -> None:
    """A row per sample and measurement: one column of numbers, and one that says which."""
    views = tabular_views(dataset)
    if len(dataset.views) > 1 or not any(data.titles for data in views.values()):
        return
    others = [(p.title, cells_at(dataset, p)) for p in places(dataset) if p != candidate.place]
    numbers = [title for title, cells in others if cells.dtype != object]
    for title, cells in others if len(numbers) == 1 and len(others) <= 4 else []:
        is_grid = len(cells) > 0.8 * cells.nunique() * (candidate.codes.max() + 1)
        is_key = not pd.DataFrame({"sample": candidate.codes, "name": cells}).duplicated().any()
        if cells.dtype == object and cells.nunique() > 2 and is_grid and is_key:
            raise InputError(
                f"{dataset.source}: is a long table, with a row for each {candidate.title} and "
                f"{title}. Pivot it to one row per {candidate.title}, with a column of "
                f"{numbers[0]} for each {title}. If its rows are samples, set data.group."
            )


def _restarts_in_each_split(dataset: Dataset, candidate: _Candidate) -> bool:
    """As row numbers do."""
    pairs = pd.DataFrame({"value": candidate.codes, "side": dataset.splits})
    is_number = pd.to_numeric(candidate.cells, errors="coerce").notna().all()
    return bool(names_samples(candidate.title) and is_number and not pairs.duplicated().any())


def _is_sparse_numbering(candidate: _Candidate) -> bool:
    """Such as an income that is the same in all of a person's rows. It is a feature too."""
    if candidate.cells.dtype == object or hints_at_id(candidate.title):
        return False
    return bool(np.ptp(candidate.cells.dropna()) > 2 * candidate.codes.max())


def _as_categories(dataset: Dataset, place: Place) -> Dataset:
    """For a numbered shop or site, whose numbers are only names."""
    data, cells = dataset.views[place.view], cells_at(dataset, place)
    if not data.titles or cells.dtype == object:
        return dataset
    names = pd.Series(texts(cells), data.values.index, dtype=object).replace("", np.nan)
    view = ViewData(data.kind, data.values.assign(**{place.title: names}))
    dataset = replace(dataset, views=dataset.views | {place.view: view})
    return with_columns(dataset, place.view, {place.title: Column(type="text", role="feature")})


def _with_groups(dataset: Dataset, kept: set[Place], may_be_long: bool) -> Dataset:
    if not (candidates := _group_candidates(dataset, kept)):
        return dataset
    verdicts, copies = {}, copy_codes(list(dataset.views.values()))
    for candidate in candidates:
        title, cells, codes, place = candidate
        given = [] if dataset.groups is None else [value_codes(dataset.groups)]
        is_hinted = hints_at_id(title)
        finder = GroupFinder(dataset, linked(len(dataset), [] if is_hinted else [copies, *given]))
        found = finder.measure(codes, place, is_ordered=cells.dtype != object and not is_hinted)
        reason, merged = why_groups(title, cells, found), linked(len(dataset), [codes, *given])
        sizes = np.bincount(merged)
        if not reason or (given and (len(sizes) < ENOUGH_GROUPS or 2 * sizes.max() > len(codes))):
            if place and is_hinted and column_key(title).endswith(("id", "group")):
                dataset = _as_categories(dataset, place)
            continue
        if may_be_long:
            _refuse_long_table(dataset, candidate)
        if shared := groups_across_splits(dataset, cells):
            if found.label_tie >= TIED and not _restarts_in_each_split(dataset, candidate):
                raise InputError(
                    f"{dataset.source}: {title} looks like a group, as {reason}, but "
                    f"{format_list(shared)} lie in more than one split, which would inflate the "
                    "accuracy. Move each to one side, or remove the split; or list the column in "
                    "data.ignore, or in data.keep if it is a feature."
                )
            if place and not _is_sparse_numbering(candidate):
                verdicts[place] = Verdict("unused", "it is an id that the data's own split cuts")
            continue
        dataset = replace(dataset, groups=texts(merged if given else cells))
        note = f"Samples with the same value of {title} stay on one side of every split: {reason}."
        if place and not _is_sparse_numbering(candidate):
            verdicts[place] = Verdict("group", reason)
            note += " To use it as a feature instead, list it in data.keep."
            if dataset.ids is None and names_samples(title):
                dataset = replace(dataset, ids=texts(cells))
        dataset = dataset if column_key(title) == "group" else dataset.with_notes(note)
    return without_columns(dataset, verdicts)


def check_columns(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """The dataset without ids and copies of the label, and with the groups that it shows."""
    if dataset.labels is None or len(dataset.classes) < 2:
        return dataset
    rows = np.setdiff1d(np.flatnonzero(dataset.labels != ""), dataset.test_rows)
    copies = find_label_copies(dataset, rows, _kept(dataset, settings)) if len(rows) > 1 else []
    dataset = without_columns(dataset, dict.fromkeys(copies, LABEL_COPY))
    dataset = _without_ids(dataset, _kept(dataset, settings))
    return _with_groups(dataset, _kept(dataset, settings), may_be_long=not settings.group)
