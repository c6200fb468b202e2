"""The whole job: from a path to a run folder with a model, its figures and its report."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from viewfuse.config import Config
from viewfuse.data.checking import gaps, usable
from viewfuse.data.dataset import Dataset, Request
from viewfuse.data.sources import read
from viewfuse.data.splits import Split, labelled_rows, make_folds, make_split
from viewfuse.errors import some
from viewfuse.progress import Progress
from viewfuse.report.pages import run_page
from viewfuse.training.bench import Bench
from viewfuse.training.choosing import choose_plan
from viewfuse.training.diagnosis import confident_mistakes, diagnose, map_points
from viewfuse.training.feed import Feed, with_embeddings
from viewfuse.training.folder import DESCRIPTION, PROGRESS, check_destination, facts_of, load, save
from viewfuse.training.inference import infer
from viewfuse.training.journal import Journal, exclusive, refuse_changes
from viewfuse.training.metrics import score
from viewfuse.training.model import Encoders
from viewfuse.training.plan import describe
from viewfuse.training.run import Run
from viewfuse.training.runtime import Runtime
from viewfuse.training.tuning import Learned, learn
from viewfuse.views.column import Rows


def train(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    settings: Mapping[str, Any] | None = None,
    *,
    encoders: Encoders | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """What `viewfuse train` does. `settings` holds what its TOML file would.

    `encoders` maps view names to your own modules, each from a standardised batch of that view to
    (batch, features). Copies of them are trained.
    """
    config = Config().updated(settings or {})
    runtime = Runtime.on(device)
    return run_job(Path(data), Path(out), config, runtime, Progress(), resume, overwrite, encoders)


def open_dataset(data: Path, config: Config, progress: Progress) -> Dataset:
    dataset = read(data, Request(config.data))
    labelled_rows(dataset)
    dataset = usable(dataset, config, progress)
    dataset = dataset.noting(*gaps(dataset))
    views = some([f"{name} ({column.kind})" for name, column in dataset.views.items()], 12)
    progress.say(
        f"Read {len(dataset):,} samples of {len(dataset.classes)} classes. Views: {views}."
    )
    if (dataset.label_source or "label").casefold() != "label":
        progress.say(f"The classes come from {dataset.label_source}.")
    if dataset.groups is not None:
        progress.say(
            f"Each of {len(set(dataset.groups)):,} groups stays on one side of every split."
        )
    for note in dataset.notes:
        progress.say(note)
    return dataset


def run_job(
    data: Path,
    out: Path,
    config: Config,
    runtime: Runtime,
    progress: Progress,
    resume: bool = False,
    overwrite: bool = False,
    encoders: Encoders | None = None,
) -> Run:
    began = time.monotonic()
    runtime.from_leader(lambda: check_destination(out, resume, overwrite))
    dataset = open_dataset(data, config, progress)
    folds = make_folds(dataset, config.folds, config.data, config.seed) if config.folds else []
    if folds:  # the model to keep then learns from every fold
        split = Split(
            np.sort([*folds[0].train, *folds[0].test]), folds[0].validation, folds[0].test[:0]
        )
    else:
        split = make_split(dataset, config.data, config.seed)
    request = {"settings": config.model_dump(), "data": dataset.fingerprint()}
    journal = Journal(out / PROGRESS, runtime)
    with exclusive(out, runtime):
        runtime.from_leader(lambda: check_destination(out, resume, overwrite))
        if not resume:
            journal.clear()
        elif journal.recall("request") is None and runtime.from_leader((out / DESCRIPTION).exists):
            finished = load(out, str(runtime.device), encoders)
            refuse_changes(out, finished.facts["request"], request)
            progress.say("This run had already finished.")
            return finished
        refuse_changes(out, journal.remember("request", lambda: request), request)
        bench = Bench(dataset, split.known, runtime, progress, journal, encoders or {})
        with journal.cleared_if_refused():
            plan = journal.remember(
                "plan", lambda: choose_plan(bench, config, split, began).model_dump()
            )
            run, page = _learn_and_test(bench, Config.model_validate(plan), split, folds)
        run.metrics["seconds"] = round(time.monotonic() - began, 1)
        run.facts["request"] = json.loads(json.dumps(request))
        if runtime.leads:
            save(run, out, run_page(page | {"metrics": run.metrics}))
        journal.clear()
    return run


def _held_out(bench: Bench, learned: Learned, rows: Rows) -> tuple[list[Feed], Runtime]:
    """Feeds and precision as `evaluate` has them, with each costly step run only once."""
    runtime, feeds = learned.model.runtime_for(len(rows), bench.runtime), []
    for feed in learned.feeds:
        feed = feed.in_bfloat16() if runtime.bfloat16 else feed
        if feed.view.embeds_once:
            column, size = (
                bench.dataset.views[feed.view.name],
                learned.model.config.images.backbone_size,
            )
            feed = with_embeddings(feed.uncached(), column, rows, size, bench.progress)
        feeds.append(feed)
    return feeds, runtime


def _learn_and_test(
    bench: Bench, plan: Config, split: Split, folds: list[Split]
) -> tuple[Run, dict[str, Any]]:
    dataset, classes = bench.dataset, bench.classes
    bench.progress.say(describe(plan, bench.runtime.device))
    metrics: dict[str, Any] = {}
    if folds:
        results = []
        for number, fold in enumerate(folds):
            bench.progress.say(f"Fold {number + 1} of {len(folds)}.")
            results.append(_fold(bench, plan, fold, f"fold{number}", diagnosed=number == 0))
        rows = np.concatenate([fold.test for fold in folds])
        logits = torch.cat([torch.tensor(result["logits"]) for result in results])
        metrics["folds"] = [result["accuracy"] for result in results]
        metrics["robustness"], feature_map = results[0]["diagnosis"]
    learned = learn(bench, plan, split)
    if not folds:
        rows, feature_map, logits = split.test, None, torch.zeros(0, len(classes))
        if len(rows):
            feeds, runtime = _held_out(bench, learned, rows)
            logits, features, *_ = infer(
                learned.model, feeds, rows, runtime, progress=bench.progress
            )
            metrics["robustness"] = diagnose(bench, learned.model, feeds, rows)
            feature_map = map_points(features, bench.targets[rows])
    targets, notes = bench.targets[rows], list(dataset.notes)
    if untested := sorted(set(classes) - {classes[target] for target in set(targets.tolist())}):
        notes.append(f"No test sample measures the classes {some(untested)}.")
        bench.progress.say(notes[-1])
    metrics = {"test": score(logits, targets, classes) if len(rows) else None} | metrics
    metrics["samples"] = {name: len(part) for name, part in split._asdict().items()}
    metrics["samples_per_second"] = round(learned.samples_per_second, 1)
    metrics |= {"tuning": learned.trials, "curves": learned.curves, "notes": notes}
    page = {
        "title": Path(dataset.source).resolve().name,
        "summary": describe(plan, bench.runtime.device).replace("Training", "Trained", 1),
        "classes": classes,
        "views": [view.name for view in learned.model.views],
        "regularizers": learned.model.config.model_dump(exclude_none=True)["regularizers"],
        "targets": targets.numpy(),
        "answers": logits.argmax(1).numpy(),
        "map": feature_map,
        "mistakes": confident_mistakes(bench, learned.feeds, rows, logits),
    }
    return Run(learned.model, bench.runtime, facts_of(bench), metrics), page


def _fold(bench: Bench, plan: Config, fold: Split, stage: str, diagnosed: bool) -> dict[str, Any]:
    def test() -> dict[str, Any]:
        learned = learn(bench, plan, fold, stage)
        runtime = learned.model.runtime_for(len(fold.test), bench.runtime)
        logits, features, *_ = infer(learned.model, learned.feeds, fold.test, runtime)
        right = logits.argmax(1) == bench.targets[fold.test]
        result: dict[str, Any] = {
            "logits": logits.tolist(),
            "accuracy": right.double().mean().item(),
        }
        if diagnosed:
            figures = diagnose(bench, learned.model, learned.feeds, fold.test)
            result["diagnosis"] = figures, map_points(features, bench.targets[fold.test])
        return result

    return bench.journal.remember(stage, test)
