"""The commands that use a run or prepare for one: evaluate, predict, export and render."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from viewfuse.cli import options as arg
from viewfuse.cli.options import app, gather_settings, guard, option
from viewfuse.errors import some
from viewfuse.files import PREDICTIONS_HEADER


def show_figures(figures: dict[str, Any], what: str) -> None:
    from viewfuse.cli.terminal import show

    low, high = figures["interval"]
    show(
        f"{what} {figures['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) on "
        f"{figures['samples']:,} samples; balanced {figures['balanced_accuracy']:.1%}."
    )
    recalls = {name: own["recall"] for name, own in figures["per_class"].items()}
    weak = [name for name in recalls if recalls[name] < figures["accuracy"] - 0.25]
    if weak := [f"{name} {recalls[name]:.0%}" for name in sorted(weak, key=recalls.__getitem__)]:
        show(f"Weakest classes: {some(weak)}.")


@app.command()
def evaluate(
    run: arg.RunFolder,
    data: arg.Data,
    as_json: Annotated[bool, option("Print the figures as JSON.", None, "--json")] = False,
    label: arg.Label = None,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    device: arg.Device = None,
    precision: arg.Precision = None,
) -> None:
    """Measure a run on the data's test split, or on all of it if it has none."""
    from viewfuse.cli.process import launched
    from viewfuse.training.folder import load

    settings = gather_settings(config, sets, label=label, skip_unreadable=skip_unreadable)
    with launched(device) as (runtime, progress):
        trained = replace(load(run, str(runtime.device), precision=precision), runtime=runtime)
        figures = trained.evaluate(trained.read(data, settings, progress), progress)
        if runtime.leads and as_json:
            print(json.dumps(figures))
        elif runtime.leads:
            show_figures(figures, "Accuracy")


@app.command()
def predict(
    run: arg.RunFolder,
    data: arg.Data,
    out: Annotated[Path, option("The file to write.", "FILE.csv")],
    probabilities: Annotated[
        bool, option("Add a column per class.", None, "--probabilities")
    ] = False,
    contributions: Annotated[
        bool, option("Add each view's share of the answer.", None, "--contributions")
    ] = False,
    config: arg.ConfigFile = None,
    sets: arg.Sets = None,
    skip_unreadable: arg.Skip = False,
    device: arg.Device = None,
    precision: arg.Precision = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Write a label and a confidence for every sample."""
    guard(out, PREDICTIONS_HEADER, overwrite)
    from viewfuse.cli.process import keep_freed_memory
    from viewfuse.cli.terminal import Terminal
    from viewfuse.training.folder import load
    from viewfuse.training.predictions import write_predictions

    keep_freed_memory()
    trained, progress = load(run, device, precision=precision), Terminal()
    dataset = trained.read(
        data, gather_settings(config, sets, skip_unreadable=skip_unreadable), progress
    )
    write_predictions(trained, dataset, out, probabilities, contributions, progress)
    progress.say(f"Wrote {len(dataset):,} predictions to {out}.")


@app.command()
def export(
    run: arg.RunFolder,
    out: Annotated[Path, option("The file to write.", "FILE.onnx")],
    overwrite: arg.Overwrite = False,
) -> None:
    """Write a run as one ONNX file."""
    guard(out, b"viewfuse", overwrite)
    from viewfuse.cli.terminal import show, show_table
    from viewfuse.training.export import export_onnx
    from viewfuse.training.folder import load

    trained = load(run, "cpu")
    table = [["Input", "Type and shape", "To do before the file"]]
    export_onnx(trained, out)
    for view in trained.model.views:
        example = view.example()
        shape = ", ".join(["batch", *map(str, example.shape[1:])])
        table.append(
            [
                view.input_name,
                f"{str(example.dtype).removeprefix('torch.')} ({shape})",
                view.outside,
            ]
        )
    show(
        f"Wrote {out}. Its outputs are probabilities and features; its metadata names the classes."
    )
    show_table(table)


@app.command()
def render(
    meshes: Annotated[Path, typer.Argument(help="An OFF, OBJ, STL, PLY or GLB file, or a folder.")],
    out: Annotated[Path, option("The folder to write to.", "DIR")],
    views: Annotated[int, option("Pictures per mesh. Default: 12.", "N", min=1, max=360)] = 12,
    size: Annotated[int, option("Their side. Default: 224.", "PX", min=8, max=2048)] = 224,
    up: Annotated[Literal["x", "y", "z"] | None, option("Default: y for GLB, else z.")] = None,
    skip_unreadable: arg.Skip = False,
    overwrite: arg.Overwrite = False,
) -> None:
    """Draw meshes as PNG files, one per mesh and view."""
    from viewfuse.cli.terminal import Terminal
    from viewfuse.views.meshpictures import plan_pictures, write_pictures

    progress = Terminal()
    stems = plan_pictures(meshes, out, overwrite)
    count = write_pictures(stems, views, size, up, skip_unreadable, progress)
    progress.say(f"Wrote {count * views:,} pictures of {count:,} meshes to {out}.")
