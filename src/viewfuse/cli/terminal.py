"""Progress on standard error: bars on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from viewfuse.cli.output import printable
from viewfuse.progress import Progress

LOG_SECONDS = 30


class Terminal(Progress):
    def __init__(self) -> None:
        self.console = Console(stderr=True)

    def status(self, message: str) -> None:
        self.console.print(Text(printable(message)), soft_wrap=True)

    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        if not self.console.is_terminal:
            yield self._logger(title, total, done)
            return
        columns = [
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
        ]
        bar = bars.Progress(*columns, console=self.console, transient=True, refresh_per_second=4)
        with bar:
            task = bar.add_task(printable(title), total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)

    def _logger(self, title: str, total: int, first: int) -> Callable[[int], None]:
        began = said = time.monotonic()
        done = first

        def advance(amount: int) -> None:
            nonlocal done, said
            done += amount
            if time.monotonic() - said > LOG_SECONDS:
                said = time.monotonic()
                left = (said - began) / (done - first) * (total - done)
                self.status(f"{title}: {done / total:.0%}, {left / 60:.1f} minutes left")

        return advance
