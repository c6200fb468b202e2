"""`viewfuse export`."""

from pathlib import Path
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import option
from viewfuse.cli.output import show, show_table
from viewfuse.ownership import inputs_in, require_replaceable


def export(
    run: arg.RunFolder,
    out: Annotated[Path, option("The file to write.", "FILE.onnx")],
    overwrite: arg.Overwrite = False,
) -> None:
    """Write a run as one ONNX file."""
    require_replaceable(out, overwrite, inputs_in(run, out))
    from viewfuse.runs import load
    from viewfuse.runs.export import export_onnx

    trained = load(run, "cpu", precision="float32")
    export_onnx(trained, out)
    table = [["Input", "Type and shape", "To do before the file"]]
    for view in trained.classifier.views:
        example = view.example().numpy()
        shape = ", ".join(["batch", *map(str, example.shape[1:])])
        table.append([view.input_name, f"{example.dtype} ({shape})", view.caller_steps])
    show(f"Wrote {out}. Its outputs are probabilities and features; its metadata has the classes.")
    own = trained.record.get("settings", {}).get("images", {}).get("precision")
    if own in ("int8", "bfloat16"):
        show(
            "It computes in float32, as predict does with --precision float32. The run's own "
            f"arithmetic is {own}, so the two can differ on doubtful samples."
        )
    show_table(table)
