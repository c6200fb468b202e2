"""The command line: parsing and printing only. Heavy imports wait until a command runs."""

import gc
import io
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

from viewfuse import errors
from viewfuse.cli.options import app
from viewfuse.cli.output import printable
from viewfuse.errors import InputError, InputWarning

COLLECT_AFTER = 200_000  # new objects
COMMANDS = "demo inspect train evaluate predict embed compare reproduce render export".split()
for command in COMMANDS:
    app.command()(getattr(import_module(f"viewfuse.cli.{command}"), command))


def _print_notes_once() -> None:
    """Under a launcher, only the first process prints them."""
    printed, show_other = set[str](), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, InputWarning):
            show_other(message, category, *where, **more)
        elif str(message) not in printed and os.environ.get("RANK", "0") == "0":
            printed.add(str(message))
            print(printable(str(message)), file=sys.stderr)

    warnings.showwarning = show
    warnings.simplefilter("always", InputWarning)
    # Pillow warns of odd metadata, and of sizes for which viewfuse has its own limit.
    warnings.filterwarnings("ignore", module="PIL")


def main() -> None:
    # Leaving by an exception removes partial files and frees the lock.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    errors.on_command_line = True
    # Importing torch makes a million lasting objects, which the collector would walk many times.
    gc.set_threshold(COLLECT_AFTER)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a redirected one may lack a name's letters
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            _print_notes_once()
            app()
    except InputError as error:
        problem = str(error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        problem = f"{place}{error.strerror or error}. Mend that and run the command again."
    except (MemoryError, RuntimeError) as error:
        if not errors.is_out_of_memory(error):
            raise
        problem = (
            "out of memory. For a table, use fewer rows or columns. For images, lower "
            "images.size or data.memory_gb, or set model.finetune to false. To train with other "
            "settings in the same folder, pass --overwrite."
        )
    finally:
        errors.on_command_line = False
    sys.exit(f"error: {printable(problem)}")
