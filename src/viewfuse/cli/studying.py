"""The commands that run studies: compare and reproduce."""

from pathlib import Path
from typing import Annotated, Any

import typer

from viewfuse.cli import options as arg
from viewfuse.cli.options import app, gather_settings, option, parse_pairs, parse_value
from viewfuse.errors import InputError

Arms = Annotated[
    list[str] | None,
    option("Run only this arm and its baseline; may be repeated.", "NAME", "--arm"),
]


def _show_results(results: dict[str, Any], out: Path) -> None:
    from viewfuse.cli.terminal import show, show_table
    from viewfuse.studies.results import tables

    show(results["title"], *results["notes"])
    for title, table in tables(results).items():
        show_table(table, title)
    show("", f"Report: {out / 'report.html'}, with results.md, .csv and .json beside it.")


@app.command()
def compare(
    data: arg.Data,
    out: Annotated[Path, option("The folder to write to, or to go on in.", "DIR")],
    seeds: Annotated[int, option("Trainings per arm. Default: 5.", "N", min=1)] = 5,
    arms: Arms = None,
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
    """Find out whether each regularizer helps on this data."""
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
    from viewfuse.studies.compare import comparison
    from viewfuse.studies.runner import run_study
    from viewfuse.training.job import open_dataset

    key, _, values = (sweep or "").partition("=")
    swept = (key, [parse_value(value) for value in values.split(",") if value]) if sweep else None
    chosen = Config().updated(settings)
    with launched(device) as (runtime, progress):
        dataset = open_dataset(data, chosen, progress)
        study = comparison(dataset, seeds, swept).keeping(arms or [])
        results = run_study(study, dataset, chosen, out, runtime, progress)
        if runtime.leads:
            _show_results(results, out)


@app.command()
def reproduce(
    name: Annotated[str | None, typer.Argument(help="A recipe. Leave it out to list them.")] = None,
    data: Annotated[Path | None, option("The data set, as downloaded.", "DIR")] = None,
    out: Annotated[
        Path | None, option("Where to write, or go on. Default: runs/NAME.", "DIR")
    ] = None,
    reduce: Annotated[
        str | None, option("A smaller budget; any of the three.", "epochs=N,seeds=N,samples=N")
    ] = None,
    arms: Arms = None,
    download: Annotated[
        bool, option("Fetch CIFAR, MNIST or SVHN first.", None, "--download")
    ] = False,
    device: arg.Device = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
) -> None:
    """Rerun a table or figure from the papers."""
    from viewfuse.cli.terminal import show_table
    from viewfuse.studies import reproduce as papers

    if name is None:
        rows = [[key, own.source.name, own.study.title] for key, own in papers.recipes().items()]
        show_table([["Name", "Data", "Experiment"], *rows])
        return
    recipe = papers.find_recipe(name)
    changes = gather_settings(config, sets, skip_unreadable=skip_unreadable)
    study = recipe.study.keeping(arms or []).giving_way_to(changes)
    if data is None or not (download or data.exists()):
        problem = f"{data}: is not there. Give" if data else "give"
        raise InputError(
            f"{problem} the folder of {recipe.source.name} as --data. {recipe.source.where}"
        )
    reduction = papers.Reduction().updated(parse_pairs(reduce.split(",") if reduce else []))
    chosen, out = papers.configure(recipe, reduction, changes), out or Path("runs", name)
    from viewfuse.cli.process import launched
    from viewfuse.studies.runner import run_study
    from viewfuse.training.job import open_dataset

    with launched(device) as (runtime, progress):
        if download:
            runtime.from_leader(lambda: papers.download(recipe.source, data))
        dataset = open_dataset(recipe.source.within(data), chosen, progress)
        study = papers.marked_study(recipe, study, reduction, changes, dataset)
        results = run_study(study, dataset, chosen, out, runtime, progress)
        if runtime.leads:
            _show_results(results, out)
