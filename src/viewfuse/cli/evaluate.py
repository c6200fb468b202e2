"""`viewfuse evaluate`."""

import json
from dataclasses import replace
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option
from viewfuse.cli.output import show_metrics


def evaluate(
    run: arg.RunFolder,
    data: arg.Data,
    as_json: Annotated[bool, option("Print the metrics as JSON.", None, "--json")] = False,
    label: arg.Label = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    device: arg.Device = None,
    precision: arg.Precision = None,
) -> None:
    """Measure a run on the data's test split, or on all of it if it has none."""
    from viewfuse.cli.process import launched
    from viewfuse.runs import load

    settings = gather_settings(config, sets, label=label, skip_unreadable=skip_unreadable)
    with launched(device) as (runtime, progress):
        trained = replace(load(run, str(runtime.device), precision=precision), runtime=runtime)
        metrics = trained.evaluate(trained.read(data, settings, progress), progress)
        if runtime.is_main and as_json:
            print(json.dumps(metrics))
        elif runtime.is_main:
            show_metrics(metrics, "Accuracy")
