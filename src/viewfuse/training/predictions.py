"""Write predictions as CSV, a chunk at a time."""

from pathlib import Path

import numpy as np
import torch

from viewfuse.data.dataset import Dataset
from viewfuse.progress import Progress
from viewfuse.report.text import csv_writer
from viewfuse.training.feed import in_chunks
from viewfuse.training.inference import answer_chunks
from viewfuse.training.run import Run


def write_predictions(
    run: Run,
    dataset: Dataset,
    out: Path,
    probabilities: bool,
    contributions: bool,
    progress: Progress,
) -> None:
    """Where some sample lacks a view, a last column says which views each one lacked."""
    classes, names = run.model.classes, dataset.names
    lacking = {name: ~own.present for name, own in dataset.views.items() if not own.present.all()}
    runtime = run.runtime_for(len(dataset), progress)
    feeds, chunks = (
        run.feeds(dataset, runtime),
        in_chunks(np.arange(len(dataset)), run.model.views, runtime.device),
    )
    header = ["id", "label", "confidence"]
    header += [f"p_{name}" for name in classes] * probabilities
    header += [f"share_{name}" for name in run.views] * contributions
    with csv_writer(out) as write, progress.task("Predicting", len(dataset)) as advance:
        write([header + ["missing_views"] * bool(lacking)])
        for rows, answers in answer_chunks(
            run.model, feeds, chunks, runtime, explain=contributions
        ):
            chances = answers.logits.softmax(1)
            confidence, best = chances.max(1, keepdim=True)
            numbers = torch.cat(
                [confidence, chances if probabilities else chances[:, :0], answers.shares], 1
            )
            figures = numbers.double().round(decimals=6).tolist()
            write(
                [names[row], classes[label], *own]
                + ([" ".join(name for name in lacking if lacking[name][row])] if lacking else [])
                for row, label, own in zip(rows, best[:, 0].tolist(), figures, strict=True)
            )
            advance(len(rows))
