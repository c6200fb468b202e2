"""`viewfuse reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from viewfuse.cli import options as arg
from viewfuse.cli.options import gather_settings, option, parse_pairs
from viewfuse.cli.output import show_study, show_table
from viewfuse.errors import InputError


def reproduce(
    name: Annotated[str | None, typer.Argument(help="A recipe. Leave it out to list them.")] = None,
    data: Annotated[Path | None, option("The data set, as downloaded.", "DIR")] = None,
    out: Annotated[
        Path | None, option("Where to write, or go on. Default: runs/NAME.", "DIR")
    ] = None,
    reduce: Annotated[
        str | None, option("A smaller budget; any of the three.", "epochs=N,seeds=N,samples=N")
    ] = None,
    arms: arg.Arms = None,
    download: Annotated[
        bool, option("Fetch CIFAR, MNIST or SVHN first.", None, "--download")
    ] = False,
    device: arg.Device = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
) -> None:
    """Rerun a table or figure from the papers."""
    from viewfuse.papers import reproduce as papers

    if name is None:
        rows = [[key, r.source.name, r.study.title] for key, r in papers.recipes().items()]
        show_table([["Name", "Data", "Experiment"], *rows])
        return
    recipe = papers.find_recipe(name)
    changes = gather_settings(config, sets, skip_unreadable=skip_unreadable)
    study = recipe.study.with_arms(arms or []).overridden_by(changes)
    if data is None or not (download or data.exists()):
        problem = f"{data}: is not there. Give" if data else "give"
        raise InputError(
            f"{problem} the folder of {recipe.source.name} as --data. {recipe.source.where}"
        )
    reduction = papers.Reduction().updated(parse_pairs(reduce.split(",") if reduce else []))
    chosen, out = papers.configure(recipe, reduction, changes), out or Path("runs", name)
    from viewfuse.cli.process import launched
    from viewfuse.studies.runner import run_study
    from viewfuse.workflows.prepare import open_dataset

    with launched(device) as (runtime, progress):
        if download:
            runtime.on_main(lambda: papers.download(recipe.source, data))
        dataset, _ = open_dataset(recipe.source.within(data), chosen, progress)
        study = papers.marked_study(recipe, study, reduction, changes, dataset)
        results = run_study(study, dataset, chosen, out, runtime, progress)
        if runtime.is_main:
            show_study(results, out)
