"""What a reader is asked for."""

from dataclasses import dataclass, field
from typing import Any

from viewfuse.data import Schema, ViewData
from viewfuse.settings import ReadSettings
from viewfuse.views import make_view_data


@dataclass(frozen=True)
class ReadRequest:
    """For prediction, `schema` is the run's, and `widths` holds its table views' column counts."""

    settings: ReadSettings = field(default_factory=ReadSettings)
    for_training: bool = True
    schema: Schema = field(default_factory=Schema)
    widths: dict[str, int] = field(default_factory=dict)

    def view_data(self, name: str, values: Any, notes: list[str]) -> ViewData:
        """A view of the kind that the settings give it, or else that it looks like."""
        return make_view_data(name, values, self.settings.kinds.get(name), notes)
