"""Write a run as one ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from viewfuse import __version__, storage
from viewfuse.errors import InputError
from viewfuse.runs.run import Run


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
                input_names=names,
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
    views = [{"kind": v.kind, "input": v.input_name, **v.model_dump()} for v in model.views]
    program.model.metadata_props.update(classes=json.dumps(model.classes), views=json.dumps(views))
    program.model.producer_name, program.model.producer_version = "viewfuse", __version__
    storage.write(path, program.model_proto.SerializeToString())
