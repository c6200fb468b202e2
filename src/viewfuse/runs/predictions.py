"""Write predictions as CSV, a chunk at a time."""

from pathlib import Path

import numpy as np
import torch

from viewfuse.data import Dataset
from viewfuse.inference.predict import predict_chunks
from viewfuse.ownership import PREDICTIONS_HEADER, remember
from viewfuse.progress import Progress
from viewfuse.report.text import csv_writer
from viewfuse.runs.run import Run
from viewfuse.views import in_chunks


def write_predictions(
    run: Run, dataset: Dataset, out: Path, probabilities: bool, explain: bool, progress: Progress
) -> None:
    """Where some sample lacks a view, a last column says which views each one lacked."""
    model, ids, runtime = run.classifier, dataset.names, run.runtime_for(len(dataset))
    absent = {name: ~data.present for name, data in dataset.views.items() if not data.present.all()}
    chunks = in_chunks(np.arange(len(dataset)), model.views, large=not runtime.on_cpu)
    header = list(PREDICTIONS_HEADER)
    header += [f"p_{name}" for name in model.classes] if probabilities else []
    header += [f"share_{name}" for name in run.views] if explain else []
    header += ["missing_views"] if absent else []
    explained = run.views if explain else []
    results = predict_chunks(model, model.loaders(dataset), chunks, runtime, explain=explained)
    with csv_writer(out) as write, progress.task("Predicting", len(dataset)) as advance:
        write([header])
        for rows, predictions in results:
            softmax = predictions.logits.softmax(1)
            confidence, best = softmax.max(1, keepdim=True)
            parts = [confidence, softmax] if probabilities else [confidence]
            numbers = torch.cat([*parts, predictions.contributions], 1).double().round(decimals=6)
            for row, (label,), cells in zip(rows, best.tolist(), numbers.tolist(), strict=True):
                missing = [" ".join(name for name in absent if absent[name][row])] if absent else []
                write([[ids[row], model.classes[label], *cells, *missing]])
            advance(len(rows))
    remember(out)
