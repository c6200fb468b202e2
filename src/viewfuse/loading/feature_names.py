"""Files that list the titles of a table that has none, as in MOGONET's layout."""

import re
from dataclasses import replace

from viewfuse.data import texts
from viewfuse.errors import InputError
from viewfuse.formats.csv import Expected, RawTable
from viewfuse.formats.tables import TableFile, read_any_table
from viewfuse.formats.titles import distinct_titles
from viewfuse.loading.request import ReadRequest

_LISTS_NAMES = re.compile(r"(.+?)[_ .-]feat(ure)?[_ -]?names?")


def view_named_by(stem: str) -> str | None:
    """1_featname holds the titles of the view 1."""
    return found[1] if (found := _LISTS_NAMES.fullmatch(stem)) else None


def with_titles(table: RawTable, names: TableFile | None, request: ReadRequest) -> RawTable:
    if names is None or table.dialect is None or table.dialect.header:
        return table
    settings = request.settings.updated({"header": False, "separator": ","})
    listed = read_any_table(names, settings, Expected(lambda _: False, lambda _: True)).cells
    titles, width = texts(listed.dropna(how="all").iloc[:, 0]), table.cells.shape[1]
    if len(titles) not in (width, width + 1):  # the first may be the list's own title
        raise InputError(
            f"{names.source}: lists {len(titles)} features, but {table.source} has {width} columns"
        )
    return replace(table, cells=table.cells.set_axis(distinct_titles(titles[-width:]), axis=1))
