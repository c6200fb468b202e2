"""The run folder: its format, and how it is claimed, saved and loaded."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from safetensors.torch import load_file
from torch import Tensor

from viewfuse import __version__, checkpoints, storage
from viewfuse.data import Schema
from viewfuse.errors import InputError, format_list, reading
from viewfuse.inference import Classifier
from viewfuse.learners import LEARNERS, Encoders
from viewfuse.models.backbones import Weights
from viewfuse.ownership import (
    HELD_OUT_PREDICTIONS,
    IMPORTANCE,
    holds_job_file,
    set_aside_if_changed,
)
from viewfuse.report.text import write_tables
from viewfuse.runs.limits import Limits
from viewfuse.runs.migrations import from_format_1
from viewfuse.runs.run import Run
from viewfuse.runtime import Runtime
from viewfuse.settings import EncoderPrecision
from viewfuse.views import KINDS

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "run.json", "weights.safetensors"
METRICS, REPORT, FINGERPRINTS = "metrics.json", "report.html", "fingerprints.bin"
LIMITS, TABLES = "limits.safetensors", (HELD_OUT_PREDICTIONS, IMPORTANCE)
DAMAGED = "Copy the whole folder again, or train anew."


def require_unused(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. Give a new folder as --out.")
    if any(path.is_file() and not path.name.startswith(".") for path in out.rglob("*")):
        raise InputError(f"{out}: holds other files. Give a new or empty folder as --out.")


def check_destination(out: Path, resume: bool, overwrite: bool) -> None:
    begun = holds_job_file(out, f"{checkpoints.FOLDER_NAME}/request.json")
    if not (begun or holds_job_file(out, DESCRIPTION)):
        require_unused(out)
    elif not begun and any((out / checkpoints.FOLDER_NAME).glob("[!.]*")):
        raise InputError(
            f"{out / checkpoints.FOLDER_NAME}: holds files that viewfuse did not write. Move it "
            "away, or choose another --out."
        )
    elif not (resume or overwrite):
        choice = "--resume to go on with it, " if begun else ""
        raise InputError(
            f"{out}: already holds a run. Pass {choice}--overwrite to replace it, or choose "
            "another --out."
        )


def _as_bytes(named: Mapping[str, Tensor]) -> bytes:
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in named.items()}
    return safetensors.torch.save(copies)


def _replace_tables(run: Run, folder: Path) -> None:
    for name in TABLES:
        table = run.table(name)
        set_aside_if_changed(folder / name)
        if table is None:
            (folder / name).unlink(missing_ok=True)
        else:
            write_tables(folder / name, [table])


def save(run: Run, folder: Path, report: str = "") -> None:
    """An earlier run stays until all new files are on disk. The description is renamed last,
    so a folder that has one is complete.
    """
    description = {
        "format_version": FORMAT_VERSION,
        "viewfuse": __version__,
        "classes": run.classifier.classes,
        "positive": run.positive,
        "views": [{"kind": view.kind, **view.model_dump()} for view in run.classifier.views],
        "learner": {"name": run.learner.name, **run.learner.model_dump()},
        "own_encoders": run.user_encoders,
        "schema": run.schema.model_dump(),
        "record": run.record,
    }
    files = {WEIGHTS: _as_bytes(run.classifier.state_dict())}
    files[METRICS] = storage.json_bytes(run.metrics)
    if run.limits:
        files[LIMITS] = _as_bytes(run.limits.tensors())
    if run.trained_on is not None:
        files[FINGERPRINTS] = run.trained_on.astype("<u4").tobytes()
    if report:
        files[REPORT] = report.encode(errors="replace")
    files[DESCRIPTION] = storage.json_bytes(description)
    with ExitStack() as renames:
        for name in reversed(files):
            partial = renames.enter_context(storage.atomic(folder / name, durable=False))
            storage.write(partial, files[name])
        _replace_tables(run, folder)
        (folder / DESCRIPTION).unlink(missing_ok=True)
    storage.sync_folder(folder)


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The description and the tensors, in the current format."""
    if not (folder / DESCRIPTION).is_file():
        unfinished = (folder / checkpoints.FOLDER_NAME).is_dir()
        fix = "Finish it with --resume." if unfinished else "Give the folder that train wrote."
        raise InputError(f"{folder}: is not a finished run. {fix}")
    with reading(folder, "a run", DAMAGED):
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) not in (1, FORMAT_VERSION):
            raise InputError(f"{folder}: has format version {version}; upgrade viewfuse to open it")
        tensors = load_file(folder / WEIGHTS)
        return from_format_1(description, tensors) if version == 1 else (description, tensors)


def load(
    run: str | os.PathLike[str],
    device: str | None = None,
    encoders: Encoders | None = None,
    precision: EncoderPrecision | None = None,
) -> Run:
    """Open a trained run. Nothing in its folder is executed, and nothing is downloaded.

    Parameters
    ----------
    run : path
        The folder that `train` or `MultiViewClassifier.save` wrote, in any release.
    device : str, optional
        Such as "cpu", "cuda:1" or "mps". By default, the fastest.
    encoders : mapping of str to torch.nn.Module, optional
        The modules that training was given. Copies of them get the run's weights.
    precision : {"float32", "bfloat16", "int8"}, optional
        The arithmetic of any frozen image encoder. By default, the one that the run was trained
        and tested with. All else is float32.

    Returns
    -------
    Run

    Examples
    --------
    >>> import tempfile
    >>> import viewfuse as vf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     vf.MultiViewClassifier(0, epochs=20).fit({"flower": X}, y).save(folder)
    ...     run = vf.load(folder)
    >>> run.predict({"flower": X[:2]})
    array([0, 0])
    """
    folder, runtime, encoders = Path(run), Runtime.on(device), encoders or {}
    description, tensors = _read(folder)
    with reading(folder, "a run", DAMAGED):
        views = [KINDS[entry.pop("kind")](**entry) for entry in description["views"]]
        learner = LEARNERS[description["learner"].pop("name")](**description["learner"])
        schema, classes = Schema(**description["schema"]), description["classes"]
        user_encoders, record = description["own_encoders"], description["record"]
        # The other files may be left out when a model is shared.
        has = {path.name: path for path in folder.iterdir()}
        metrics = json.loads(has[METRICS].read_bytes()) if METRICS in has else {}
        trained_on = np.fromfile(has[FINGERPRINTS], "<u4") if FINGERPRINTS in has else None
        limits = Limits.from_tensors(load_file(has[LIMITS])) if LIMITS in has else None
    views = [view.in_precision(precision) for view in views] if precision else views
    if needed := sorted(set(user_encoders) - set(encoders)):
        raise InputError(
            f"{folder}: was trained with your own modules for {format_list(needed)}. Open it in "
            "Python, with viewfuse.load(run, encoders={...})."
        )
    with runtime.seeded():  # building draws random weights, which must not move the caller's state
        preprocessors = [view.preprocessor(Weights(saved=True)) for view in views]
        examples = [view.blank_features(p) for view, p in zip(views, preprocessors, strict=True)]
        head = learner.build(views, examples, len(classes), encoders)
    classifier = Classifier(views, preprocessors, head, classes)
    with reading(folder / WEIGHTS, "the weights of this run and these encoders", DAMAGED):
        classifier.load_state_dict(tensors)
    classifier.to(runtime.device)
    parts = classifier, learner, schema, runtime, user_encoders, record, metrics
    tables: dict[str, Any] = {name: has[name].absolute() for name in TABLES if name in has}
    return Run(*parts, trained_on, limits, description.get("positive"), tables)
