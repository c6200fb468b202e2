"""How a long job shows that it is working. Notes on the input are warnings; see `errors`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Shows nothing. The command line has a subclass that draws on the terminal."""

    def status(self, message: str) -> None:
        """Say what the job is doing."""

    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances a progress bar."""
        yield lambda _: None
