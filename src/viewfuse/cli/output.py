"""Results on standard output."""

import re
from pathlib import Path
from typing import Any

from viewfuse.errors import format_list

WEAK_CLASS_GAP = 0.25  # a class whose recall is this far under the accuracy is named


def printable(text: str) -> str:
    """File and class names may hold a terminal's control codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda code: ascii(code[0])[1:-1], text)


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_table(table: list[list[str]], title: str = "") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    header, *rows = ([Text(printable(cell)) for cell in row] for row in table)
    grid = Table(*(Column(cell, overflow="fold") for cell in header), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*row)
    if title:
        show("", title)
    Console(width=None if Console().is_terminal else 200).print(grid)


def show_metrics(metrics: dict[str, Any], title: str) -> None:
    low, high = metrics["interval"]
    show(
        f"{title} {metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) on "
        f"{metrics['samples']:,} samples; balanced {metrics['balanced_accuracy']:.1%}."
    )
    if intervals := metrics.get("intervals"):
        titles = {"auc": "AUC", "f1": "F1"}
        parts = [
            f"{titles.get(key, key)} {metrics[key]:.3f} ({low:.3f} to {high:.3f})"
            for key, (low, high) in intervals.items()
        ]
        about = f'For the class "{metrics["positive"]}"' if metrics["positive"] else "Class means"
        show(f"{about}: {', '.join(parts)}.")
    recalls = sorted((scores["recall"], name) for name, scores in metrics["per_class"].items())
    limit = metrics["accuracy"] - WEAK_CLASS_GAP
    if weak := [f"{name} {recall:.0%}" for recall, name in recalls if recall < limit]:
        show(f"Weakest classes: {format_list(weak)}.")


def show_study(results: dict[str, Any], out: Path) -> None:
    from viewfuse.studies.results import tables

    show(results["title"], *results["notes"])
    for title, table in tables(results).items():
        show_table(table, title)
    show("", f"Report: {out / 'report.html'}, with results.md, .csv and .json beside it.")
