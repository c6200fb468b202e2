"""`viewfuse predict`."""

from pathlib import Path
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.ownership import inputs_in, require_replaceable


def predict(
    run: arg.RunFolder,
    data: arg.Data,
    out: Annotated[Path, option("The file to write.", "FILE.csv")],
    probabilities: Annotated[
        bool, option("Add a column per class.", None, "--probabilities")
    ] = False,
    contributions: Annotated[
        bool, option("Add each view's share in the prediction.", None, "--contributions")
    ] = False,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    device: arg.Device = None,
    precision: arg.Precision = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Write a label and a confidence for every sample."""
    require_replaceable(out, overwrite, [config, *inputs_in(run, out), *inputs_in(data, out)])
    from viewfuse.cli.process import keep_freed_memory
    from viewfuse.cli.terminal import Terminal
    from viewfuse.runs import load
    from viewfuse.runs.predictions import write_predictions

    keep_freed_memory()
    trained, progress = load(run, device, precision=precision), Terminal()
    settings = gather_settings(config, sets, skip_unreadable=skip_unreadable)
    dataset = trained.read(data, settings, progress)
    require_replaceable(out, overwrite, dataset.files())
    write_predictions(trained, dataset, out, probabilities, contributions, progress)
    progress.status(f"Wrote {len(dataset):,} predictions to {out}.")
