"""`viewfuse compare`."""

from pathlib import Path
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option, parse_value
from viewfuse.cli.output import show_study


def compare(
    data: arg.Data,
    out: Annotated[Path, option("The folder to write to, or to go on in.", "DIR")],
    seeds: Annotated[int, option("Trainings per arm. Default: 3.", "N", min=1)] = 3,
    arms: arg.Arms = None,
    sweep: Annotated[
        str | None, option("Vary one setting instead, such as a weight or a layer.", "KEY=A,B,C")
    ] = None,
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
) -> None:
    """Compare the learners, the regularizers, the views and simple baselines on this data."""
    flags = {"seed": seed, "model": model, "epochs": epochs, "budget": budget, "folds": folds}
    settings = gather_settings(config, sets, label=label, skip_unreadable=skip_unreadable, **flags)
    from viewfuse.cli.process import launched
    from viewfuse.settings import Settings
    from viewfuse.studies.compare import comparison
    from viewfuse.studies.runner import run_study
    from viewfuse.workflows.prepare import open_dataset

    key, _, values = (sweep or "").partition("=")
    swept = (key, [parse_value(value) for value in values.split(",") if value]) if sweep else None
    chosen = Settings().updated(settings)
    with launched(device) as (runtime, progress):
        dataset, _ = open_dataset(data, chosen, progress)
        study = comparison(dataset, seeds, swept).with_arms(arms or [])
        results = run_study(study, dataset, chosen, out, runtime, progress)
        if runtime.is_main:
            show_study(results, out)
