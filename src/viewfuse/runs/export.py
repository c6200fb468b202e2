"""Write a run as one ONNX file."""

import io
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from viewfuse import __version__, storage
from viewfuse.errors import require_extra
from viewfuse.inference import Classifier
from viewfuse.ownership import remember
from viewfuse.runs.run import Run

OUTPUTS = ["probabilities", "features"]
OPSET = 18


def _name_inputs(graph: Any, names: list[str]) -> None:
    """A view may be called as a value inside the graph is, such as temperature or linear."""
    wanted = {value.name: name for value, name in zip(graph.input, names, strict=True)}

    def renamed(name: str) -> str:
        return wanted.get(name) or (f"inner/{name}" if name in names else name)

    for value in (*graph.input, *graph.initializer, *graph.value_info):
        value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = map(renamed, node.input), map(renamed, node.output)


def _traced(model: Classifier, names: list[str]) -> Any:
    """By TorchScript's tracer, which takes a tenth of the time but knows fewer operators."""
    import onnx

    free = {name: {0: "batch"} for name in (*names, *OUTPUTS)}
    for name, view in zip(names, model.views, strict=True):
        if view.has_slots:
            free[name][1] = f"slots of {name}"
    examples, file = tuple(view.example() for view in model.views), io.BytesIO()
    options: dict[str, Any] = {"input_names": names, "output_names": OUTPUTS, "dynamic_axes": free}
    torch.onnx.export(model, examples, file, dynamo=False, opset_version=OPSET, **options)  # type: ignore[arg-type]
    return onnx.load_from_string(file.getvalue())


def _exported(model: Classifier, names: list[str]) -> Any:
    require_extra("export", "onnxscript")
    free = torch.export.Dim.DYNAMIC
    shapes = tuple(
        {0: free, 1: free} if view.has_slots and view.example().shape[1] > 1 else {0: free}
        for view in model.views
    )
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        program = torch.onnx.export(
            model,
            tuple(view.example() for view in model.views),
            input_names=names,
            output_names=OUTPUTS,
            dynamic_shapes=(shapes,),
            verbose=False,
        )
    finally:
        log.setLevel(level)
    assert program is not None
    return program.model_proto


def export_onnx(run: Run, path: Path) -> None:
    """One input per view, its raw batch; outputs `probabilities` and `features`."""
    model = run.classifier.cpu().eval()
    numbered = [f"input/{number}" for number in range(len(model.views))]
    is_simple = all(view.is_traceable for view in model.views) and not run.user_encoders
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        exported = (_traced if is_simple else _exported)(model, numbered)
    for node in exported.graph.node:
        del node.metadata_props[:]  # they hold stack traces, with the exporting machine's paths
    _name_inputs(exported.graph, [view.input_name for view in model.views])
    views = [{"kind": v.kind, "input": v.input_name, **v.model_dump()} for v in model.views]
    exported.metadata_props.add(key="classes", value=json.dumps(model.classes))
    exported.metadata_props.add(key="views", value=json.dumps(views))
    exported.producer_name, exported.producer_version = "viewfuse", __version__
    storage.write(path, exported.SerializeToString())
    remember(path)
