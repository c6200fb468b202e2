"""What was guessed about the training data. A run saves it, and prediction replays it."""

from collections import defaultdict
from typing import Literal

from viewfuse.errors import format_list
from viewfuse.formats.dialect import Dialect
from viewfuse.formats.numbers import DecimalMark
from viewfuse.settings import ColumnType, ReadSettings, Section

Role = Literal["feature", "label", "id", "group", "split", "unused"]
IGNORED = "data.ignore lists it"
EMPTY = "it is empty"


class Column(Section):
    type: ColumnType
    role: Role
    reason: str = ""
    """Why it has that role, unless it is a plain feature."""
    decimal: DecimalMark | None = None
    """Only where it differs from the rest of its file."""
    unit: str = ""
    """What follows each of its numbers, such as kg."""
    day_first: bool | None = None
    """Of dates such as 01/02/2020, if it has any."""


class TableSchema(Section):
    dialect: Dialect | None = None
    columns: dict[str, Column] = {}

    def titles(self, *roles: Role) -> list[str]:
        return [title for title, column in self.columns.items() if column.role in roles]


class Schema(Section):
    """A text column's categories are saved with its view, since training rows decide them."""

    settings: ReadSettings = ReadSettings()
    """As the user gave them, with the label and each view's kind filled in."""
    tables: dict[str, TableSchema] = {}
    inputs: list[str] = []
    """The views that a Python caller gave, in order, before any was left out or regrouped."""

    def table_for(self, name: str) -> TableSchema:
        """The training table of that name, or else all of them as one."""
        if name in self.tables:
            return self.tables[name]
        columns: dict[str, Column] = {}
        for table in self.tables.values():
            for title, column in table.columns.items():
                earlier = columns.setdefault(title, column)
                # A view can make numbers of text, but not text of numbers.
                if column.role == "feature" and (
                    earlier.role != "feature" or column.type == "category"
                ):
                    columns[title] = column
        dialects = [table.dialect for table in self.tables.values() if table.dialect]
        marks = {dialect.decimal for dialect in dialects} - {None}
        decimal = marks.pop() if len(marks) == 1 else None
        dialect = dialects[0].updated({"decimal": decimal}) if dialects else None
        return TableSchema(dialect=dialect, columns=columns)


def notes_on_unused_columns(tables: dict[str, TableSchema]) -> list[str]:
    by_reason = defaultdict[str, dict[str, None]](dict)
    for table in tables.values():
        for title, column in table.columns.items():
            if column.role == "unused" and column.reason != IGNORED:
                by_reason[column.reason][title or "the untitled column"] = None
    return [
        f"Left out, as {reason}: {format_list(list(titles))}."
        + ("" if reason == EMPTY else " To use it, list it in data.keep.")
        for reason, titles in by_reason.items()
    ]
