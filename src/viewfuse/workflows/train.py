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
from viewfuse.data import Schema, Split
from viewfuse.errors import format_list, warn
from viewfuse.learners import Budget, Encoders, FitContext, Stage, Tracker, learner_for
from viewfuse.loading import Source
from viewfuse.ownership import HELD_OUT_PREDICTIONS, IMPORTANCE
from viewfuse.progress import Progress
from viewfuse.report.pages import run_page
from viewfuse.report.verdict import verdict
from viewfuse.runs import DESCRIPTION, Run, check_destination, load, save
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings
from viewfuse.views import fit_views
from viewfuse.workflows.assessment import Assessment
from viewfuse.workflows.fit import fit, make_run, plan_splits, positive_for
from viewfuse.workflows.methods import methods_paragraph
from viewfuse.workflows.prepare import open_dataset
from viewfuse.workflows.protocol import choose_splits
from viewfuse.workflows.testing import Findings, examine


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
    split, folds = choose_splits(dataset, settings, runtime, encoders or {})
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
        rows, encoders = np.sort(np.concatenate(split)), encoders or {}
        context = FitContext(dataset, rows, runtime, progress, checkpoints, encoders, tracker)
        with checkpoints.cleared_if_refused():
            positive_for(context, dataset.classes, settings)  # a wrong name should stop it now
            plans = plan_splits(context, settings, [*folds, split], budget)
            run, page = _fit_and_test(context, plans, schema, split, folds)
        run.metrics["seconds"] = round(time.monotonic() - budget.began, 1)
        run.record["request"] = json.loads(json.dumps(request))
        if runtime.is_main:
            save(run, out, run_page(page | {"metrics": run.metrics, "importance": run.importance}))
        checkpoints.clear()
    return run


def _as_of_today(earlier: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """A finished run's request, with any parts that its release did not record."""
    settings = Settings.model_validate(earlier.get("settings", {})).model_dump()
    if settings["mesh"]["views"] == 12 and request["settings"]["mesh"]["views"] is None:
        settings["mesh"]["views"] = None  # that was the default
    if "learner" not in earlier.get("settings", {}).get("model", {}):
        for section, key in (("model", "learner"), ("train", "class_balance")):
            settings[section][key] = request["settings"][section][key]
    return {"settings": settings, "data": request["data"] | earlier.get("data", {})}


def _describe(context: FitContext, plan: Settings) -> str:
    views = fit_views(context.dataset, context.rows, plan)
    parts = [f"{view.name}: {text}" for view in views if (text := view.describe_encoder(plan))]
    model = learner_for(plan).describe(plan) + (f" ({'; '.join(parts)})" if parts else "")
    precision = f" in {plan.train.precision}" if plan.train.batch_size else ""
    return f"{model} on {context.runtime.device}{precision}."


def _fit_and_test(
    context: FitContext, plans: list[Settings], schema: Schema, split: Split, folds: list[Split]
) -> tuple[Run, dict[str, Any]]:
    """`plans` has one for each fold, and last that of the model to keep."""

    def test_fold(number: int) -> Findings:
        context.progress.status(f"Fold {number + 1} of {len(folds)}.")
        fitted = fit(context, plans[number], folds[number], Stage(f"fold{number}"))
        return examine(context, fitted, folds[number].test, number, len(folds))

    description, run_once = _describe(context, plans[-1]), context.checkpoints.run_once
    context.progress.status(f"Training {description}")
    saved = [run_once(f"fold{number}", partial(test_fold, number)) for number in range(len(folds))]
    findings, fitted = list(map(Findings.from_json, saved)), fit(context, plans[-1], split, Stage())
    if len(split.test):
        findings.append(examine(context, fitted, split.test))
    run = make_run(context, fitted, schema, split.development)
    run.metrics["samples"] = {name: len(part) for name, part in split._asdict().items()}
    run.metrics["samples_per_second"] = round(fitted.samples_per_second, 1)
    page = {
        "title": Path(context.dataset.source).resolve().name,
        "classes": context.dataset.classes,
        "views": fitted.classifier.views,
        "regularizers": fitted.settings.model_dump(exclude_none=True).get("regularizers", {}),
    }
    if findings:
        page |= _add_test(run, Assessment(context, fitted, findings, run.positive_number))
    run.metrics["methods"] = methods_paragraph(context.dataset, fitted, run, len(folds))
    return run, page


def _add_test(run: Run, assessment: Assessment) -> dict[str, Any]:
    """Give the run its test metrics and tables, and return what only the report shows."""
    metrics, table = run.metrics, assessment.predictions()
    metrics |= assessment.metrics()
    if "fold" in table:
        is_right = table["truth"] == table["predicted"]
        metrics["folds"] = is_right.groupby(table["fold"].to_numpy()).mean().tolist()
    if untested := sorted(set(assessment.classes) - set(table["truth"])):
        metrics["notes"].append(f"No test sample measures the classes {format_list(untested)}.")
        warn(metrics["notes"][-1])
    features = sum(view.column_count or view.sample_cost for view in run.classifier.views)
    metrics["verdict"] = verdict(metrics, features)
    run.tables = {HELD_OUT_PREDICTIONS: table, IMPORTANCE: assessment.importance()}
    logistic = torch.from_numpy(assessment.predicted.logistic_logits)
    return assessment.examples() | {
        "targets": assessment.targets.numpy(),
        "groups": assessment.groups,
        "probabilities": assessment.logits.double().softmax(1).numpy(),
        "logistic_probabilities": logistic.double().softmax(1).numpy(),
    }
