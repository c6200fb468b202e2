"""How long jobs tell of their progress. The default says nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    def say(self, message: str) -> None:
        """Tell of a choice or an oddity."""

    def log(self, figures: dict[str, float], step: int) -> None:
        """Pass training figures to a tracker."""

    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances a bar."""
        yield lambda _: None
