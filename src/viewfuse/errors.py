"""How viewfuse tells users about their input: one error class and one warning class."""

import inspect
import re
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import takewhile

PYTHON_NAMES = {
    "--label": "the setting data.label",
    "--model": "the setting model.name =",
    "--skip-unreadable": "the setting data.skip_unreadable",
    "--coverage": "`coverage`",
    "--sensitivity": "`sensitivity`",
    "--specificity": "`specificity`",
    "--neighbours": "`count`",
    "--out": "`out`",
    "--resume": "resume=True",
    "--overwrite": "overwrite=True",
}
"""Messages are written with the command line's flags, and Python callers get these instead."""
on_command_line = False


def _in_callers_words(message: str) -> str:
    if on_command_line:
        return message
    return re.sub(r"(?<= )--[a-z-]+", lambda flag: PYTHON_NAMES.get(flag[0], flag[0]), message)


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the file and the fix.

    Examples
    --------
    >>> import viewfuse as vf
    >>> try:
    ...     vf.load("nowhere")
    ... except vf.InputError as error:
    ...     print(error)
    nowhere: is not a finished run. Give the folder that train wrote.
    """

    def __init__(self, message: str) -> None:
        super().__init__(_in_callers_words(message))


class InputWarning(UserWarning):
    """A note on the input: something was guessed, left out, missing, or looks like a leak.

    The commands print each note once. In Python, filter them like any other warning.

    Examples
    --------
    >>> import viewfuse as vf
    >>> with warnings.catch_warnings(action="error", category=vf.InputWarning):
    ...     pass  # in here, any note stops the program
    """


class UnclearLabel(InputError):
    """The data can be read, but the user must say which of its parts is the label."""


class Diverged(InputError):
    """The loss or the weights stopped being finite."""


def warn(*notes: str) -> None:
    """Issue each note as an `InputWarning`, from the line that called viewfuse."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    depth = len(list(takewhile(lambda name: name.startswith("viewfuse."), modules)))
    for note in notes:
        warnings.warn(_in_callers_words(note), InputWarning, stacklevel=depth + 1)


def is_out_of_memory(error: Exception) -> bool:
    """pandas' parser and torch's CPU and MPS allocators have only their text to say so."""
    return isinstance(error, MemoryError) or bool(re.search("(out of|allocate) memory", str(error)))


@contextmanager
def reading(path: object, what: str, fix: str) -> Iterator[None]:
    """Blame the file for what a parser raises, which on damaged input can be almost anything.

    Keep the block to the parsing itself, so that it does not hide our own bugs.
    """
    try:
        yield
    except InputError, ImportError, NameError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise InputError(
                f"{path}: ran out of memory while reading it. Use less of it, or a larger machine. "
                "If the file is small, it is damaged."
            ) from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: cannot be read as {what} ({cause}). {fix}") from error


def require_extra(source: object, *packages: str) -> None:
    """For a library that only a rarer format or model needs."""
    if not all(map(find_spec, packages)):
        raise InputError(f"{source}: needs more libraries. Run: pip install {' '.join(packages)}")


def format_list(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more
