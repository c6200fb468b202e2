"""Line up the rows of several tables: by a key that they share, or else by position."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse.data import texts
from viewfuse.data.id_titles import hints_at_id, is_measurement, names_samples
from viewfuse.errors import InputError, format_list
from viewfuse.files import natural_key
from viewfuse.formats.csv import RawTable
from viewfuse.formats.titles import column_key, match_titles, text_titles
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import is_label_title
from viewfuse.loading.tables import without_blank_rows

Tables = dict[str, RawTable]
Keys = dict[str, str]
"""The title of each table's key."""
SEARCHED_COLUMNS = 100  # at each end of a wide table


def _name(table: RawTable) -> str:
    return Path(table.source).name


def key_values(cells: pd.Series) -> pd.Index:
    """Spreadsheets change letter case and drop leading zeros, so neither counts, if that leaves
    the ids distinct.
    """
    written = pd.Index(texts(cells), dtype=object)
    plain = written.map(lambda text: re.sub(r"^0+(?=\d+$)", "", text.casefold()))
    return plain if plain.nunique() == written.nunique() else written


def possible_keys(table: RawTable, request: ReadRequest) -> dict[str, pd.Index]:
    """The columns that could tell its rows apart, with their values."""
    cells, settings = table.cells.dropna(how="all"), request.settings
    if settings.id:
        titles = list(match_titles([settings.id], cells).values())
        return {title: key_values(cells[title]) for title in titles}
    ends = [*cells.columns[:SEARCHED_COLUMNS], *cells.columns[-SEARCHED_COLUMNS:]]
    features = match_titles(request.schema.table_for("").titles("feature"), cells).values()
    excluded, found = {*request.ignored(cells), *features}, {}
    for title in dict.fromkeys([*text_titles(cells), *ends]):
        if title in excluded or is_label_title(title, settings) or is_measurement(cells[title]):
            continue
        is_distinct = cells[title].nunique() >= 0.9 * len(cells)
        if is_distinct or names_samples(title):
            found[title] = key_values(cells[title])
    return found


def counts_rows(values: Collection[str]) -> bool:
    return any(list(values) == list(map(str, range(n, n + len(values)))) for n in (0, 1))


def _overlap(first: pd.Index, second: pd.Index) -> float:
    return float(max(first.isin(second).mean(), second.isin(first).mean())) if len(first) else 0.0


def find_keys(tables: Tables, request: ReadRequest) -> Keys:
    """For each table that has it, the column whose values the tables share. A title such as id
    counts too, so that ids that fail to match are an error and not a join by position.
    """
    saved = {
        name: title
        for name, table in tables.items()
        if name in request.schema.tables
        for title in match_titles(request.schema.tables[name].titles("id"), table.cells).values()
    }
    if len(saved) == len(tables):  # as in training
        return saved
    options = {name: possible_keys(table, request) for name, table in tables.items()}
    choices: list[tuple[tuple[object, ...], Keys]] = []
    for anchor, title in ((name, title) for name in options for title in options[name]):
        values, keys = options[anchor][title], {}
        for name, others in options.items():
            ranked = sorted(others, key=lambda other: column_key(other) != column_key(title))
            for other in ranked:
                is_named = column_key(other) == column_key(title)
                is_hinted = hints_at_id(title) and hints_at_id(other)
                can_match = is_named or is_hinted or len(values) >= 10
                if (is_named and is_hinted) or (
                    can_match and _overlap(values, others[other]) > 0.5
                ):
                    keys[name] = other
                    break
        if len(keys) > 1:
            are_row_numbers = all(counts_rows(options[name][keys[name]]) for name in keys)
            are_distinct = all(options[name][keys[name]].is_unique for name in keys)
            rank = len(keys), not are_row_numbers, are_distinct, hints_at_id(title), bool(title)
            choices.append((rank, keys))
    if choices:
        return max(choices, key=lambda choice: choice[0])[1]
    named = {name: [t for t in found if hints_at_id(t)] for name, found in options.items()}
    return {name: titles[0] for name, titles in named.items()} if all(named.values()) else {}


def join_by_key(tables: Tables, keys: Keys, keep_order: bool) -> tuple[Tables, pd.Index]:
    """The tables with a row for every sample, and the samples' ids. They are in natural order,
    unless `keep_order` is set and the tables agree on one.
    """
    indexed, spellings = {}, dict[str, str]()
    for name, table in tables.items():
        cells = without_blank_rows(table).cells
        ids, written = key_values(cells[keys[name]]), texts(cells[keys[name]])
        if bad := list(written[ids.duplicated() | (ids == "")]):
            problem = f"{keys[name] or 'id'} {bad[0]} appears twice"
            fix = "Give each sample one row; pivot the table if it is long."
            if not bad[0]:
                start = format_list(cells[(ids == "").tolist()].iloc[0].dropna().tolist(), 3)
                problem, fix = f"a row has no id ({start})", "Give it one, or delete the row."
            raise InputError(
                f"{table.source}: {problem}, so its rows cannot be matched to the others'. {fix}"
            )
        indexed[name], spellings = (
            cells.set_axis(ids),
            dict(zip(ids, written, strict=True)) | spellings,
        )
    longest = max(indexed, key=lambda name: len(indexed[name]))
    everyone = pd.Index(sorted(spellings, key=natural_key), dtype=object)
    if keep_order and all(cells.index.equals(indexed[longest].index) for cells in indexed.values()):
        everyone = indexed[longest].index
    joined = {}
    for name, cells in indexed.items():
        table, notes = tables[name], list(tables[name].notes)
        if 2 * cells.index.isin(indexed[longest].index).sum() < len(cells):
            ours, theirs = (format_list(list(indexed[n][keys[n]]), 3) for n in (name, longest))
            raise InputError(
                f"{table.source}: its ids ({ours}) do not match those of "
                f"{_name(tables[longest])} ({theirs}). Spell them alike."
            )
        if lacking := len(everyone) - len(cells):
            notes.append(f"{_name(table)} has no row for {lacking} of the {len(everyone)} samples.")
        joined[name] = replace(table, cells=cells.reindex(everyone), notes=notes)
    return joined, everyone.map(spellings)


def have_one_order(tables: Tables, keys: Keys) -> bool:
    return len({tuple(key_values(tables[n].cells[keys[n]].dropna())) for n in keys}) <= 1


def join_by_position(tables: Tables) -> Tables:
    """Rows keep their numbers. One that is empty in every table is no sample."""
    if len({len(table.cells) for table in tables.values()}) == 1:
        filled = reduce(np.logical_or, (t.cells.notna().to_numpy().any(1) for t in tables.values()))
        return {
            name: replace(table, cells=table.cells.iloc[np.flatnonzero(filled)])
            for name, table in tables.items()
        }
    tables = {name: without_blank_rows(table) for name, table in tables.items()}
    if len({len(table.cells) for table in tables.values()}) > 1:
        listed = format_list([f"{_name(t)} has {len(t.cells)}" for t in tables.values()], 12)
        raise InputError(
            f"{Path(next(iter(tables.values())).source).parent}: the tables differ in length "
            f"({listed}) and share no id column. Add one to each, or give each one row per sample. "
            "List a table that is no view in data.ignore."
        )
    return {n: replace(t, cells=t.cells.reset_index(drop=True)) for n, t in tables.items()}
