"""Gather the columns that describe samples, such as their label, from tables that are lined up."""

from dataclasses import replace

import pandas as pd

from viewfuse.data import class_key, texts
from viewfuse.data.id_titles import names_entities
from viewfuse.errors import InputError
from viewfuse.formats.csv import RawTable
from viewfuse.formats.titles import column_key, text_titles
from viewfuse.loading.joins import Tables
from viewfuse.loading.roles import class_name, is_label_title, is_role_title, may_be_label
from viewfuse.settings import ReadSettings


def _renamed(table: RawTable, title: str, new_title: str) -> RawTable:
    return replace(table, cells=table.cells.rename(columns={title: new_title}))


def offer_labels(tables: Tables, settings: ReadSettings) -> tuple[Tables, list[str]]:
    """The columns whose place suggests a label: a lone column of classes, and a last column that
    every table repeats. The tables come back with a title for each, where it had none.
    """
    tables, offered = dict(tables), []
    for name, table in tables.items():
        rest = [title for title in table.titles if not is_role_title(title, settings)]
        if len(rest) != 1 or any(is_label_title(title, settings) for title in table.titles):
            continue
        by_name = is_label_title(name, settings) or name == "y"
        if by_name or rest[0] in text_titles(table.cells):
            offered.append(name if by_name or rest[0].isdigit() else rest[0])
            tables[name] = _renamed(table, rest[0], offered[-1])
    lasts = [table.cells.iloc[:, -1] for table in tables.values() if table.cells.shape[1] > 1]
    if len(lasts) < len(tables) or is_role_title(str(lasts[0].name), settings):
        return tables, offered
    is_repeated = all(sorted(texts(last)) == sorted(texts(lasts[0])) for last in lasts)
    if is_repeated and 1 < lasts[0].nunique() <= len(lasts[0]) / 2:
        titles = {str(last.name) for last in lasts}
        title = titles.pop()
        offered.append("last column" if titles or title[:1].isdigit() else title)
        tables = {n: _renamed(t, t.cells.columns[-1], offered[-1]) for n, t in tables.items()}
    return tables, offered


def _agreeing(source: object, earlier: pd.Series, later: pd.Series) -> pd.Series:
    first, second = (texts(class_key(class_name(x)) for x in texts(c)) for c in (earlier, later))
    differs = (first != second) & earlier.notna() & later.notna()
    if differs.any():
        raise InputError(
            f"{source}: its {later.name} disagrees with an earlier table's at sample "
            f"{differs.idxmax()}, so the rows are not aligned. "
            "Sort them alike, or add an id column."
        )
    return earlier.astype(object).fillna(later)


def collect_annotations(tables: Tables, offered: list[str], settings: ReadSettings) -> pd.DataFrame:
    """The columns that could have a role. Where tables repeat a label, it must agree."""
    found: dict[str, pd.Series] = {}
    for table in tables.values():
        cells = table.cells
        likely = {*offered, *text_titles(cells), *cells.columns[:1], *cells.columns[-1:]}
        for title in table.titles:
            if not (title in likely or may_be_label(title) or is_role_title(title, settings)):
                continue
            key = column_key(title)
            must_agree = (
                title in offered or is_label_title(title, settings) or names_entities(title)
            )
            if key not in found:
                found[key] = cells[title]
            elif must_agree or key == column_key(settings.split or "split"):
                found[key] = _agreeing(table.source, found[key], cells[title])
    index = next(iter(tables.values())).cells.index
    return pd.DataFrame({cells.name: cells for cells in found.values()}, index=index)
