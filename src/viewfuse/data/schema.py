"""What was guessed about the training data. A run saves it, and prediction replays it."""

from collections import defaultdict
from typing import Literal

from viewfuse.errors import format_list
from viewfuse.formats.csv import ColumnType, Dialect, column_key
from viewfuse.settings import ReadSettings, Section

Role = Literal["feature", "label", "id", "group", "split", "unused"]
IGNORED = "data.ignore lists it"


class Column(Section):
    type: ColumnType
    role: Role
    reason: str = ""
    """Why an unused column is left out."""


class TableSchema(Section):
    dialect: Dialect | None = None
    columns: dict[str, Column] = {}


class Schema(Section):
    """A text column's categories are saved with its view, since training rows decide them."""

    settings: ReadSettings = ReadSettings()
    """As the user gave them, with the label and each view's kind filled in."""
    tables: dict[str, TableSchema] = {}

    def conventions(self, name: str) -> tuple[str | None, dict[str, ColumnType]]:
        """The decimal mark and column types for a new table: those of the training table of its
        name, or else those on which all training tables agree. Unused columns stay text.
        """
        tables = [self.tables[name]] if name in self.tables else list(self.tables.values())
        types = defaultdict[str, set[ColumnType]](set)
        for table in tables:
            for title, column in table.columns.items():
                types[column_key(title)].add("text" if column.role == "unused" else column.type)
        marks = {table.dialect.decimal for table in tables if table.dialect} - {None}
        agreed = {key: found.pop() for key, found in types.items() if len(found) == 1}
        return (marks.pop() if len(marks) == 1 else None), agreed


def notes_on_unused_columns(tables: dict[str, TableSchema]) -> list[str]:
    by_reason = defaultdict[str, dict[str, None]](dict)
    for table in tables.values():
        for title, column in table.columns.items():
            if column.role == "unused" and column.reason != IGNORED:
                by_reason[column.reason][title or "the untitled column"] = None
    return [f"Left out, as {why}: {format_list(list(found))}." for why, found in by_reason.items()]
