"""What a reader is asked for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from viewfuse.data import Schema, ViewData
from viewfuse.errors import InputError
from viewfuse.formats.titles import matching
from viewfuse.settings import ReadSettings
from viewfuse.views import make_view_data


@dataclass(frozen=True)
class ReadRequest:
    """For prediction, `schema` is the run's, and `widths` holds its table views' column counts."""

    settings: ReadSettings = field(default_factory=ReadSettings)
    for_training: bool = True
    schema: Schema = field(default_factory=Schema)
    widths: dict[str, int] = field(default_factory=dict)
    matched_ignores: set[str] = field(default_factory=set)

    def view_data(self, name: str, values: Any, notes: list[str]) -> ViewData:
        """A view of the kind that the settings give it, or else that it looks like."""
        return make_view_data(name, values, self.settings.kinds.get(name), notes)

    def ignored(self, names: Iterable[Any]) -> set[str]:
        """Which of these columns, arrays, files or views `data.ignore` lists."""
        names, found = list(names), set[str]()
        for pattern in self.settings.ignore:
            if matches := matching(names, [pattern]):
                self.matched_ignores.add(pattern)
                found.update(matches)
        return found

    def refuse_unmatched_ignores(self, source: object) -> None:
        """After a slip in a name, the column that was to be left out would be learned from."""
        unmatched = [name for name in self.settings.ignore if name not in self.matched_ignores]
        if unmatched and self.for_training:
            raise InputError(
                f"{source}: has no column, array, table or view {unmatched[0]} (data.ignore). "
                "Mend its spelling, or take it off the list."
            )
