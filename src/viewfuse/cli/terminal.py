"""Progress and tables on the terminal. Progress goes to standard error."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from viewfuse.progress import Progress

LOG_SECONDS = 30


def printable(text: str) -> str:
    """File and class names may hold a terminal's control codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda code: ascii(code[0])[1:-1], text)


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_table(table: list[list[str]], title: str = "") -> None:
    header, *rows = ([Text(printable(cell)) for cell in row] for row in table)
    grid = Table(box=None, pad_edge=False)
    for cell in header:
        grid.add_column(cell, overflow="fold")
    for row in rows:
        grid.add_row(*row)
    show(*(["", title] if title else []))
    Console(width=None if Console().is_terminal else 200).print(grid)


class Terminal(Progress):
    def __init__(self, tracker: Callable[[dict[str, float], int], None] | None = None) -> None:
        self.console, self.tracker = Console(stderr=True), tracker

    def say(self, message: str) -> None:
        self.console.print(Text(printable(message)), soft_wrap=True)

    def log(self, figures: dict[str, float], step: int) -> None:
        if self.tracker:
            self.tracker(figures, step)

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
        with bars.Progress(
            *columns, console=self.console, transient=True, refresh_per_second=4
        ) as bar:
            task = bar.add_task(printable(title), total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)

    def _logger(self, title: str, total: int, first: int) -> Callable[[int], None]:
        """A line now and then, for a log file."""
        began = said = time.monotonic()
        done = first

        def advance(amount: int) -> None:
            nonlocal done, said
            done += amount
            if time.monotonic() - said > LOG_SECONDS:
                said = time.monotonic()
                left = (said - began) / (done - first) * (total - done)
                self.say(f"{title}: {done / total:.0%}, {left / 60:.1f} minutes left")

        return advance
