"""`viewfuse predict`."""

from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.ownership import inputs_in, keep_run_table, require_replaceable


def predict(
    run: arg.RunFolder,
    data: arg.Data,
    out: arg.CsvFile,
    probabilities: Annotated[
        bool, option("Add a column per class.", None, "--probabilities")
    ] = False,
    contributions: Annotated[
        bool, option("Add each view's share in the prediction.", None, "--contributions")
    ] = False,
    coverage: Annotated[
        float | None, option("Add a set of labels that is right this often.", "SHARE")
    ] = None,
    sensitivity: Annotated[
        float | None, option("Of two classes, catch this share of the positive.", "SHARE")
    ] = None,
    specificity: Annotated[
        float | None, option("Or clear this share of the negative.", "SHARE")
    ] = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    device: arg.Device = None,
    precision: arg.Precision = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Write a label and a confidence for every sample, and mark the unfamiliar ones."""
    keep_run_table(run, out)
    require_replaceable(out, overwrite, [config, *inputs_in(run, out), *inputs_in(data, out)])
    from viewfuse.cli.process import keep_freed_memory
    from viewfuse.cli.terminal import Terminal
    from viewfuse.report.text import write_tables
    from viewfuse.runs import load
    from viewfuse.runs.predictions import Wanted, prediction_tables

    wanted = Wanted(probabilities, contributions, coverage, sensitivity, specificity)
    keep_freed_memory()
    trained, progress = load(run, device, precision=precision), Terminal()
    settings = gather_settings(config, sets, skip_unreadable=skip_unreadable)
    dataset = trained.read(data, settings, progress)
    require_replaceable(out, overwrite, dataset.files())
    write_tables(out, prediction_tables(trained, dataset, wanted, progress))
    progress.status(f"Wrote {len(dataset):,} predictions to {out}.")
