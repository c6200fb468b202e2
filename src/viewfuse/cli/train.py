"""`viewfuse train`."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.cli.output import show, show_metrics
from viewfuse.errors import format_list

if TYPE_CHECKING:
    from viewfuse.runs import Run

SHOWN_FEATURES = 5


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
            _show_summary(run, out)


def _show_summary(run: Run, out: Path) -> None:
    metrics = run.metrics
    if metrics.get("verdict"):
        show("", *filter(None, [metrics["verdict"]["text"], metrics["verdict"]["possible_leak"]]))
    if metrics.get("test"):
        title = "Cross-validated accuracy" if "folds" in metrics else "Test accuracy"
        show_metrics(metrics["test"], title)
    if metrics.get("verdict") and metrics["verdict"]["level"] != "no better than guessing":
        _show_findings(run)
    show(f"Took {metrics.get('seconds', 0):.0f} s. Report, with the methods: {out / 'report.html'}")
    show(
        "To share the model without ids or samples, copy only run.json, weights.safetensors and "
        "limits.safetensors."
    )


def _show_findings(run: Run) -> None:
    from viewfuse.report.pages import leading_features

    metrics, ranking, held_out = run.metrics, run.importance, run.held_out
    if views := sorted(metrics["views"].items(), key=lambda item: -item[1]["credit"]):
        shares = [f"{name} {view['credit']:.0%}" for name, view in views]
        show(f"The views' shares of the credit: {format_list(shares)}.")
    corrupted = metrics["robustness"]["damaged"]
    means = [f"{name} {fmean(by_view.values()):.1%}" for name, by_view in corrupted.items()]
    subject = "one view at a time" if len(run.views) > 1 else "the input"
    show(f"Accuracy with {subject} {', '.join(means)}.")
    if ranking is not None and (leaders := leading_features(ranking, run.classifier.views)):
        show(f"Most important: {', '.join(x['feature'] for x in leaders[:SHOWN_FEATURES])}.")
    if held_out is not None and (count := held_out["doubtful_label"].sum()):
        show(f"Labels that look wrong, among the test samples: {count:,}. The report lists some.")
