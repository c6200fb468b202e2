"""Give a dataset the groups that its columns or folders show. `repeats` weighs the evidence."""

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
    value_codes,
    with_columns,
    without_columns,
)
from viewfuse.data.copies import copy_codes
from viewfuse.data.dataset import Dataset, Texts, texts
from viewfuse.data.id_titles import hints_at_id, names_entities, names_samples
from viewfuse.data.identifiers import suspects
from viewfuse.data.repeats import (
    ENOUGH_GROUPS,
    PURE,
    SMALL_GROUP,
    TIED,
    GroupFinder,
    Repeats,
    could_be_groups,
    linked,
    why_groups,
)
from viewfuse.data.schema import Column
from viewfuse.data.view_data import Rows, ViewData
from viewfuse.errors import InputError, format_list
from viewfuse.formats.titles import column_key

SHARED_START = 60  # characters
CUT_BY_SPLIT = Verdict("unused", "it is an id that the data's own split cuts")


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


def subject_codes(dataset: Dataset) -> Rows:
    """Like `group_codes`, but only samples of one patient or object share a number."""
    return group_codes(replace(dataset, groups=None) if dataset.groups_are_periods else dataset)


def groups_across_splits(dataset: Dataset, groups: pd.Series | Texts) -> list[str]:
    """The groups that lie on several sides of the data's own split."""
    if dataset.splits is None:
        return []
    codes = value_codes(groups)
    is_used = (codes >= 0) & (dataset.splits != "") & (dataset.targets(dataset.classes) >= 0)
    sides = pd.Series(dataset.splits[is_used]).groupby(codes[is_used]).transform("nunique")
    return list(dict.fromkeys(texts(groups[is_used][sides.to_numpy() > 1])))


def _folder_names(dataset: Dataset) -> Iterator[pd.Series]:
    """Where a table gives the labels, the files' folders may be patients."""
    for data in dataset.views.values() if dataset.label_source and dataset.groups is None else []:
        if data.needs_decoding:
            files = [item[0] if isinstance(item, list) else item for item in data.values]
            parts = [file.parts[-2::-1] if isinstance(file, Path) else () for file in files]
            for level in (0, 1):
                yield pd.Series([(*names, None, None)[level] for names in parts], dtype=object)
            return


def _dates_and_texts(dataset: Dataset) -> Iterator[tuple[str, pd.Series]]:
    """A date of birth marks a person, as does a history that all of their notes start with."""
    for name, data in dataset.views.items():
        if data.is_column and data.values.dtype == object:
            yield name, pd.Series([x and x[:SHARED_START] for x in data.values], dtype=object)
        elif data.is_column:
            yield name, pd.Series(data.values.astype(float)).where(data.present)


def _group_candidates(dataset: Dataset, kept: set[Place]) -> list[_Candidate]:
    """The likeliest first: by title, and then the finest."""
    columns = [(place.title, cells, place) for place, cells in suspects(dataset, kept)]
    others = [("the files' folder", cells, None) for cells in _folder_names(dataset)]
    others += [
        (name, cells, None)
        for name, cells in _dates_and_texts(dataset)
        if Place(name, 0, name) not in kept
    ]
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
    return with_columns(dataset, place.view, {place.title: Column(type="category", role="feature")})


def _as_feature(dataset: Dataset, candidate: _Candidate) -> Dataset:
    """For a column that turns out to be no group, whatever its title."""
    key, place = column_key(candidate.title), candidate.place
    if place and hints_at_id(candidate.title) and key.endswith(("id", "group")):
        dataset = _as_categories(dataset, place)
    note = (
        f"{candidate.title} is a feature. To keep each group on one side instead, set data.group."
    )
    return dataset.with_notes(note) if key == "group" else dataset


def _is_cut_by_own_split(dataset: Dataset, candidate: _Candidate, found: Repeats) -> bool:
    """That is refused if it lets the labels through."""
    shared = groups_across_splits(dataset, candidate.cells)
    if shared and found.label_tie >= TIED and not _restarts_in_each_split(dataset, candidate):
        raise InputError(
            f"{dataset.source}: {candidate.title} looks like a group whose rows share labels, but "
            f"{format_list(shared)} lie in more than one split, which would inflate the accuracy. "
            "Move each to one side, or remove the split; or list the column in data.ignore, or in "
            "data.keep if it is a feature."
        )
    return bool(shared)


def _can_be_held_out(codes: Rows) -> bool:
    sizes = np.bincount(codes)
    return len(sizes) >= ENOUGH_GROUPS and bool(2 * sizes.max() <= len(codes))


def with_groups(dataset: Dataset, kept: set[Place], may_be_long: bool) -> Dataset:
    """The dataset with the groups that its columns show, and without those columns."""
    if not (candidates := _group_candidates(dataset, kept)):
        return dataset
    verdicts, copies = dict[Place, Verdict](), copy_codes(list(dataset.views.values()))
    for candidate in candidates:
        title, cells, codes, place = candidate
        earlier = [] if dataset.groups is None else [value_codes(dataset.groups)]
        is_hinted, merged = hints_at_id(title), linked(len(dataset), [codes, *earlier])
        finder = GroupFinder(dataset, linked(len(dataset), [] if is_hinted else [copies, *earlier]))
        found = finder.measure(codes, place, is_ordered=cells.dtype != object and not is_hinted)
        reason = why_groups(title, cells, found)
        if not reason or (earlier and not _can_be_held_out(merged)):
            dataset = _as_feature(dataset, candidate)
            continue
        if may_be_long and found.label_tie >= PURE:
            _refuse_long_table(dataset, candidate)
        leaving = [place] if place and not _is_sparse_numbering(candidate) else []
        if _is_cut_by_own_split(dataset, candidate, found):
            verdicts |= dict.fromkeys(leaving, CUT_BY_SPLIT)
            continue
        verdicts |= dict.fromkeys(leaving, Verdict("group", reason))
        ids = texts(cells) if dataset.ids is None and names_samples(title) else dataset.ids
        dataset = replace(dataset, groups=texts(merged if earlier else cells), ids=ids)
        if column_key(title) != "group" or found.typical_size > SMALL_GROUP:
            dataset = dataset.with_notes(
                f"Samples with the same value of {title or 'the untitled column'} stay on one side "
                f"of every split: {reason}."
                + (" To use it as a feature instead, list it in data.keep." if leaving else "")
            )
    return without_columns(dataset, verdicts)
