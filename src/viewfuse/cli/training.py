"""The commands that lead to a run: demo, inspect and train."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from viewfuse.cli import options as arg
from viewfuse.cli.options import app, gather_settings, guard, option
from viewfuse.errors import InputError
from viewfuse.files import CONTACT_SHEET


@app.command()
def demo(
    out: Annotated[
        Path | None, option("Keep the run here. Default: a temporary folder.", "RUN")
    ] = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Do the whole job on scikit-learn's digits, offline."""
    from viewfuse.cli.terminal import show
    from viewfuse.cli.using import predict
    from viewfuse.data.digits import write_digits

    folder = Path(tempfile.mkdtemp(prefix="viewfuse-demo-"))
    data, run, guesses = folder / "digits.csv", out or folder / "run", folder / "predictions.csv"
    write_digits(data)
    show("Each 8 x 8 digit is cut into a top and a bottom view.", "")
    show(f"$ viewfuse train {data} --out {run}")
    train(data, run, overwrite=overwrite)
    show("", f"$ viewfuse predict {run} {data} --out {guesses}")
    predict(run, data, guesses)
    show(*guesses.read_text(encoding="utf-8").splitlines()[:4])


@app.command()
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
    guard(out, b"viewfuse", overwrite)
    from PIL.PngImagePlugin import PngInfo

    from viewfuse import storage
    from viewfuse.cli.terminal import Terminal, show, show_table
    from viewfuse.config import Config
    from viewfuse.training.inspection import inspect_data

    found = inspect_data(
        data, Config().updated(gather_settings(config, sets, label=label)), Terminal()
    )
    show(*found.summary, "")
    show_table(found.views)
    show(*([""] if found.notes else []), *found.notes)
    if found.sheet:
        with storage.atomic(out) as partial:
            (mark := PngInfo()).add_text("Software", "viewfuse")
            found.sheet.save(partial, "PNG", pnginfo=mark)
        show("", f"Contact sheet: {out}")
    if found.unreadable:
        show("", *found.unreadable)
        raise InputError(f"{data}: {len(found.unreadable)} of its files cannot be read; see above")


@contextmanager
def _resumable() -> Iterator[None]:
    from viewfuse.cli.terminal import Terminal

    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        Terminal().say("Stopped. The same command with --resume goes on from the last checkpoint.")
        raise


@app.command()
def train(
    data: arg.Data,
    out: Annotated[Path, option("The folder to write the run to.", "RUN")],
    seed: arg.Seed = None,
    model: arg.ModelName = None,
    epochs: arg.Epochs = None,
    budget: arg.Budget = None,
    folds: arg.Folds = None,
    device: arg.Device = None,
    label: arg.Label = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    tracker: Annotated[str | None, option("Log to tensorboard, wandb or another.", "NAME")] = None,
    resume: Annotated[bool, option("Go on from the last checkpoint.", None, "--resume")] = False,
    overwrite: arg.Overwrite = False,
) -> None:
    """Train a classifier, test it, and write a report."""
    settings = gather_settings(
        config,
        sets,
        seed=seed,
        model=model,
        epochs=epochs,
        budget=budget,
        folds=folds,
        label=label,
        skip_unreadable=skip_unreadable,
    )
    from viewfuse.cli.process import launched
    from viewfuse.config import Config
    from viewfuse.training.job import run_job

    chosen = Config().updated(settings)
    with _resumable(), launched(device, tracker, out) as (runtime, progress):
        run = run_job(data, out, chosen, runtime, progress, resume, overwrite)
        if runtime.leads:
            _show_summary(run.metrics, out)


def _show_summary(metrics: dict[str, Any], out: Path) -> None:
    from viewfuse.cli.terminal import show
    from viewfuse.cli.using import show_figures

    if metrics["test"]:
        show_figures(
            metrics["test"], "Cross-validated accuracy" if "folds" in metrics else "Test accuracy"
        )
        damaged = metrics["robustness"]["damaged"]
        means = [f"{kind} {sum(own.values()) / len(own):.1%}" for kind, own in damaged.items()]
        show(f"With one view at a time {', '.join(means)}.")
    show(f"Took {metrics['seconds']:.0f} s. Report: {out / 'report.html'}")
