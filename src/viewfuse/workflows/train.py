"""From a path to a run folder with a model, its test metrics and its report."""

import json
import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from viewfuse.checkpoints import FOLDER_NAME, CheckpointStore, locked, refuse_changes
from viewfuse.data import Rows, Schema, Split, make_folds, make_split
from viewfuse.errors import format_list, warn
from viewfuse.evaluation import accuracy, confident_mistakes, map_points, measure_robustness, score
from viewfuse.inference import predict
from viewfuse.learners import Budget, Encoders, FitContext, Fitted, Stage, Tracker, learner_for
from viewfuse.loading import Source
from viewfuse.progress import Progress
from viewfuse.report.pages import run_page
from viewfuse.runs import DESCRIPTION, Run, check_destination, load, save
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings
from viewfuse.views import fit_views, with_cached_features
from viewfuse.workflows.fit import fit, make_run, plan_splits
from viewfuse.workflows.prepare import open_dataset

SHOWN_MISTAKES = 12


def train(
    data: str | os.PathLike[str] | Source,
    out: str | os.PathLike[str],
    settings: Overrides | None = None,
    *,
    encoders: Encoders | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Train a classifier, test it and write a report, as `viewfuse train` does.

    Parameters
    ----------
    data : path, DataFrame, or dict of DataFrame
        Anything that the command reads. A data frame is read as a table with its label is, and a
        dict of them as a folder of tables.
    out : path
        The folder to write the run to.
    settings : mapping, optional
        What a TOML file of settings would hold, with nested or dotted keys.
    encoders : mapping of str to torch.nn.Module, optional
        Your own modules by view, each from a standardised batch to (batch, features). Copies of
        them are trained.
    device : str, optional
        Such as "cpu", "cuda:1" or "mps". By default, the fastest.
    resume : bool, default False
        Go on from the last checkpoint in `out`.
    overwrite : bool, default False
        Replace a run that is already in `out`.

    Returns
    -------
    Run

    Raises
    ------
    InputError
        If the data or the settings cannot be used. Notes on them are `InputWarning`s.

    Examples
    --------
    >>> import tempfile
    >>> import viewfuse as vf
    >>> from sklearn.datasets import load_wine
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run = vf.train(load_wine(as_frame=True).frame, folder)
    >>> run.metrics["test"]["accuracy"] > 0.9
    True
    """
    chosen, runtime = Settings().updated(settings or {}), Runtime.on(device)
    source = Path(data) if isinstance(data, str | os.PathLike) else data
    return run_training(source, Path(out), chosen, runtime, Progress(), resume, overwrite, encoders)


def run_training(
    data: Source,
    out: Path,
    settings: Settings,
    runtime: Runtime,
    progress: Progress,
    resume: bool = False,
    overwrite: bool = False,
    encoders: Encoders | None = None,
    tracker: Tracker | None = None,
) -> Run:
    budget, check_out = Budget(time.monotonic()), partial(check_destination, out, resume, overwrite)
    runtime.on_main(check_out)
    dataset, schema = open_dataset(data, settings, progress)
    folds = []
    if settings.folds:  # the model to keep then learns from every fold
        folds = make_folds(dataset, settings.folds, settings.data, settings.seed)
        train, validation, test = folds[0]
        split = Split(np.union1d(train, test), validation, test[:0])
    else:
        split = make_split(dataset, settings.data, settings.seed)
    request = {"settings": settings.model_dump(), "data": dataset.fingerprint()}
    checkpoints = CheckpointStore(out / FOLDER_NAME, runtime)
    with locked(out, runtime):
        runtime.on_main(check_out)  # another command may have written it meanwhile
        if not resume:
            checkpoints.clear()
        elif checkpoints.result("request") is None and runtime.on_main((out / DESCRIPTION).exists):
            finished = load(out, str(runtime.device), encoders)
            refuse_changes(out, _as_of_today(finished.record.get("request", {}), request), request)
            progress.status("This run had already finished.")
            return finished
        refuse_changes(out, checkpoints.run_once("request", lambda: request), request)
        rows, encoders = split.development, encoders or {}
        context = FitContext(dataset, rows, runtime, progress, checkpoints, encoders, tracker)
        with checkpoints.cleared_if_refused():
            plans = plan_splits(context, settings, [*folds, split], budget)
            run, page = _fit_and_test(context, plans, schema, split, folds)
        run.metrics["seconds"] = round(time.monotonic() - budget.began, 1)
        run.record["request"] = json.loads(json.dumps(request))
        if runtime.is_main:
            save(run, out, run_page(page | {"metrics": run.metrics}))
        checkpoints.clear()
    return run


def _as_of_today(earlier: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """A finished run's request, with any parts that its release did not record."""
    settings = Settings.model_validate(earlier.get("settings", {})).model_dump()
    if "learner" not in earlier.get("settings", {}).get("model", {}):
        for section, key in (("model", "learner"), ("train", "class_balance")):
            settings[section][key] = request["settings"][section][key]
    return {"settings": settings, "data": request["data"] | earlier.get("data", {})}


def _describe(context: FitContext, plan: Settings) -> str:
    views = fit_views(context.dataset, context.rows, plan)
    parts = [f"{view.name}: {text}" for view in views if (text := view.describe_encoder(plan))]
    model = learner_for(plan).describe(plan) + (f" ({'; '.join(parts)})" if parts else "")
    return f"{model} on {context.runtime.device} in {plan.train.precision}."


def _test(context: FitContext, fitted: Fitted, rows: Rows, diagnose: bool) -> dict[str, Any]:
    """The logits, in the precision that `evaluate` would use, and what the report shows."""
    model, loaders = fitted.classifier, fitted.loaders
    runtime = model.runtime_for(len(rows), context.runtime)
    if not np.isin(rows, context.rows).all():  # several passes follow, so encode just once
        loaders = [with_cached_features(x, rows, runtime, context.progress) for x in loaders]
    logits, features, *_ = predict(model, loaders, rows, runtime, progress=context.progress)
    result = {"logits": logits.tolist(), "accuracy": accuracy(logits, context.targets[rows])}
    if diagnose:
        robustness = measure_robustness(context.dataset, model, loaders, rows, context.runtime)
        result["diagnosis"] = robustness, map_points(features, context.targets[rows])
    return result


def _fit_and_test(
    context: FitContext, plans: list[Settings], schema: Schema, split: Split, folds: list[Split]
) -> tuple[Run, dict[str, Any]]:
    """`plans` has one for each fold, and last that of the model to keep."""

    def test_fold(number: int) -> dict[str, Any]:
        context.progress.status(f"Fold {number + 1} of {len(folds)}.")
        fitted = fit(context, plans[number], folds[number], Stage(f"fold{number}"))
        return _test(context, fitted, folds[number].test, diagnose=number == 0)

    dataset, description = context.dataset, _describe(context, plans[-1])
    classes = dataset.classes
    context.progress.status(f"Training {description}")
    run_once = context.checkpoints.run_once
    tests = [run_once(f"fold{number}", partial(test_fold, number)) for number in range(len(folds))]
    fitted = fit(context, plans[-1], split, Stage())
    if len(split.test):
        tests.append(_test(context, fitted, split.test, diagnose=True))
    rows = np.concatenate([part.test for part in (*folds, split)])
    logits = torch.tensor([row for test in tests for row in test["logits"]]).view(-1, len(classes))
    run, targets = make_run(context, fitted, schema), context.targets[rows]
    notes = run.metrics["notes"]
    if tests and (untested := sorted(set(classes) - {classes[i] for i in targets.unique()})):
        notes.append(f"No test sample measures the classes {format_list(untested)}.")
        warn(notes[-1])
    feature_map = None
    if tests:
        run.metrics["test"] = score(logits, targets, classes)
        run.metrics["robustness"], feature_map = tests[0]["diagnosis"]
    if folds:
        run.metrics["folds"] = [test["accuracy"] for test in tests]
    run.metrics["samples"] = {name: len(part) for name, part in split._asdict().items()}
    run.metrics["samples_per_second"] = round(fitted.samples_per_second, 1)
    return run, {
        "title": Path(dataset.source).resolve().name,
        "summary": f"Trained {description}",
        "classes": classes,
        "views": run.views,
        "regularizers": fitted.settings.model_dump(exclude_none=True).get("regularizers", {}),
        "targets": targets.numpy(),
        "predicted": logits.argmax(1).numpy(),
        "map": feature_map,
        "mistakes": confident_mistakes(dataset, fitted.loaders, rows, logits, SHOWN_MISTAKES),
    }
