"""`viewfuse inspect`."""

from pathlib import Path
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.cli.output import show, show_table
from viewfuse.errors import InputError
from viewfuse.files import CONTACT_SHEET
from viewfuse.ownership import remember, require_replaceable


def inspect(
    data: arg.Data,
    out: Annotated[
        Path, option(f"The contact sheet. Default: {CONTACT_SHEET}.", "FILE.png")
    ] = Path(CONTACT_SHEET),
    label: arg.Label = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Show what was understood of the data, with a contact sheet."""
    from viewfuse import storage
    from viewfuse.cli.terminal import Terminal
    from viewfuse.settings import Settings
    from viewfuse.workflows.inspect import inspect_data

    settings = Settings().updated(gather_settings(config, sets, label=label))
    found = inspect_data(data, settings, Terminal())
    show(*found.summary, "")
    show_table(found.views)
    if len(found.columns) > 1:
        show("")
        show_table(found.columns)
    if found.notes:
        show("", *found.notes)
    if found.sheet:
        require_replaceable(out, overwrite, [data, config, *found.files])
        with storage.atomic(out) as partial:
            found.sheet.save(partial, "PNG")
        remember(out)
        show("", f"Contact sheet: {out}")
    if found.unreadable:
        show("", *found.unreadable)
        raise InputError(f"{data}: {len(found.unreadable)} of its files cannot be read; see above")
