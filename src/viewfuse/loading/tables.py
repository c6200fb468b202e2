"""Read one table for a layout, and record how each of its columns was used."""

from pathlib import Path
from typing import Any

import pandas as pd

from viewfuse.data import IGNORED, Column, TableSchema
from viewfuse.formats.csv import column_key, column_types, read_csv
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import RoleTitles, is_reserved, matching
from viewfuse.settings import ReadSettings


def read_table(path: Path, request: ReadRequest, name: str = "") -> pd.DataFrame:
    """With its blank rows. `name` is its view's, by which a run's schema may know it."""
    settings, conventions = request.settings, request.schema.conventions(name)
    return read_csv(path, settings, lambda title: is_reserved(title, settings), *conventions)


def without_blank_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(how="all").reset_index(drop=True)


def table_schema(
    table: pd.DataFrame,
    features: list[str],
    titles: RoleTitles,
    settings: ReadSettings,
    reason: str,
) -> TableSchema:
    """Any other column is unused: by the settings, by its title, or else for `reason`."""
    roles: dict[str, Any] = {column_key(title): "feature" for title in features}
    roles |= {column_key(title): role for role, title in titles.items() if title is not None}
    columns = {}
    for title, type_ in column_types(table).items():
        if role := roles.get(column_key(title)):
            columns[title] = Column(type=type_, role=role)
        elif matching([title], settings.ignore):
            columns[title] = Column(type=type_, role="unused", reason=IGNORED)
        else:
            why = "its title marks an id or a label" if is_reserved(title, settings) else reason
            columns[title] = Column(type=type_, role="unused", reason=why)
    return TableSchema(dialect=table.attrs.get("dialect"), columns=columns)
