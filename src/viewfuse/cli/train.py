"""`viewfuse train`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.cli.output import show, show_metrics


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
    flags = {"seed": seed, "model": model, "epochs": epochs, "budget": budget, "folds": folds}
    settings = gather_settings(config, sets, label=label, skip_unreadable=skip_unreadable, **flags)
    from viewfuse.cli.process import launched, tracking
    from viewfuse.settings import Settings
    from viewfuse.workflows.train import run_training

    chosen = Settings().updated(settings)
    with launched(device) as (runtime, progress), tracking(tracker, out, runtime) as log:
        try:
            run = run_training(data, out, chosen, runtime, progress, resume, overwrite, tracker=log)
        except KeyboardInterrupt, SystemExit:
            progress.status("Stopped. Add --resume to go on from the last checkpoint.")
            raise
        if runtime.is_main:
            _show_summary(run.metrics, out)


def _show_summary(metrics: dict[str, Any], out: Path) -> None:
    if metrics["test"]:
        title = "Cross-validated accuracy" if "folds" in metrics else "Test accuracy"
        show_metrics(metrics["test"], title)
        corrupted = metrics["robustness"]["damaged"]
        means = [f"{name} {fmean(by_view.values()):.1%}" for name, by_view in corrupted.items()]
        show(f"With one view at a time {', '.join(means)}.")
    show(f"Took {metrics['seconds']:.0f} s. Report: {out / 'report.html'}")
