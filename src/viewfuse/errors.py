"""The one kind of error that users should see without a traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Something is wrong with the user's data or settings. The message says what to do."""


class UnclearLabel(InputError):
    """The data can be read, but the user must say which of its parts is the label."""


@contextmanager
def reading(path: object, what: str, fix: str) -> Iterator[None]:
    """Blame the file for whatever a parser raises: on damaged input that can be anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: cannot be read as {what} ({cause}). {fix}") from error


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
