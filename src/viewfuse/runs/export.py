"""Write a run as one ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from viewfuse import __version__, storage
from viewfuse.errors import InputError
from viewfuse.ownership import remember
from viewfuse.runs.run import Run


def _name_inputs(graph: Any, names: list[str]) -> None:
    """A view may be called as a value inside the graph is, such as temperature or linear."""
    inner = [*graph.initializers.values(), *(value for node in graph for value in node.outputs)]
    for value in inner:
        if value.name in names:
            value.name = f"inner/{value.name}"
    for value, name in zip(graph.inputs, names, strict=True):
        value.name = name


def export_onnx(run: Run, path: Path) -> None:
    """One input per view, its raw batch; outputs `probabilities` and `features`."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("export needs the onnx extra: pip install onnx onnxscript")
    model = run.classifier.cpu().eval()
    names = [view.input_name for view in model.views]
    free = torch.export.Dim.DYNAMIC
    shapes = tuple(
        {0: free, 1: free} if view.has_slots and view.example().shape[1] > 1 else {0: free}
        for view in model.views
    )
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                model,
                tuple(view.example() for view in model.views),
                input_names=[f"input/{number}" for number in range(len(names))],
                output_names=["probabilities", "features"],
                dynamic_shapes=(shapes,),
                dynamo=True,
                verbose=False,
            )
    finally:
        log.setLevel(level)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # they hold stack traces, with the exporting machine's paths
    _name_inputs(program.model.graph, names)
    views = [{"kind": v.kind, "input": v.input_name, **v.model_dump()} for v in model.views]
    program.model.metadata_props.update(classes=json.dumps(model.classes), views=json.dumps(views))
    program.model.producer_name, program.model.producer_version = "viewfuse", __version__
    storage.write(path, program.model_proto.SerializeToString())
    remember(path)
