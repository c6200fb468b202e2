"""`viewfuse embed`."""

from pathlib import Path
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.errors import InputError
from viewfuse.ownership import inputs_in, keep_run_table, require_replaceable


def embed(
    run: arg.RunFolder,
    data: arg.Data,
    out: arg.CsvFile,
    neighbours: Annotated[
        int | None, option("Add each sample's nearest neighbours.", "K", "--neighbours")
    ] = None,
    among: Annotated[Path | None, option("Look for them in this data instead.", "DATA")] = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    device: arg.Device = None,
    precision: arg.Precision = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Write every sample's fused features, and perhaps its nearest neighbours."""
    if among and neighbours is None:
        raise InputError("--among needs --neighbours, to say how many to find")
    keep_run_table(run, out)
    sources = [data, among] if among else [data]
    inputs = [path for source in (run, *sources) for path in inputs_in(source, out)]
    require_replaceable(out, overwrite, [config, *inputs])
    import pandas as pd

    from viewfuse.cli.process import keep_freed_memory
    from viewfuse.cli.terminal import Terminal
    from viewfuse.report.text import write_tables
    from viewfuse.runs import load
    from viewfuse.runs.neighbours import nearest_neighbours

    keep_freed_memory()
    trained, progress = load(run, device, precision=precision), Terminal()
    settings = gather_settings(config, sets, skip_unreadable=skip_unreadable)
    datasets = [trained.read(source, settings, progress) for source in sources]
    require_replaceable(out, overwrite, (path for each in datasets for path in each.files()))
    table, *pool = (trained.embed(dataset, progress=progress) for dataset in datasets)
    if neighbours is not None:
        table = pd.concat([nearest_neighbours(table, neighbours, *pool), table], axis=1)
    write_tables(out, [table])
    progress.status(f"Wrote the features of {len(table):,} samples to {out}.")
