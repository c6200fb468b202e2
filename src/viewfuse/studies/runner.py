"""Tune and train every arm of a study on the same seeds and splits, resumably."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch.nn.functional as F

from viewfuse.checkpoints import FOLDER_NAME, CheckpointStore, locked, refuse_changes
from viewfuse.data import Dataset, Split, group_codes, make_folds, make_split
from viewfuse.errors import Diverged, InputError
from viewfuse.evaluation import balanced_sample, confident_mistakes, is_at_chance, map_points
from viewfuse.learners import Budget, FitContext, Fitted, Stage, learner_for
from viewfuse.loading import ReadRequest, read
from viewfuse.ownership import holds_job_file
from viewfuse.progress import Progress
from viewfuse.regularizers.cost import FORM_VERSION
from viewfuse.report.charts import confusion
from viewfuse.runs import require_unused
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings, flatten
from viewfuse.storage import digest
from viewfuse.studies.measures import MEASURES, Evaluation
from viewfuse.studies.results import RESULTS, summarize, write_results
from viewfuse.studies.study import Arm, Study
from viewfuse.workflows.fit import fit, plan_splits

SHOWN_MISTAKES = 4
TUNING_SEED = 1_000_003  # apart from the reported seeds, which would else include a lucky winner


@dataclass
class _Runner:
    study: Study
    context: FitContext
    request: Settings
    bases: dict[str | None, Settings]
    """The request with every open setting planned, by the learner that an arm asks for."""
    chosen: dict[str, Overrides] = field(default_factory=dict)
    """Each arm's candidate, on the split that was tuned last."""

    def _plan(self, arm: Arm, candidate: Overrides, split: Split, seed: int) -> Settings:
        base = self.bases[arm.settings.get("model.learner")]
        plan = base.updated(arm.settings)
        for name in arm.inherit:
            plan = plan.updated(self.chosen[name])
        plan = plan.updated(candidate).updated({"seed": seed % 2**32})
        if plan.regularizers is None and not arm.self_tuning:
            plan = plan.updated({"regularizers": {}})
        if plan.train.epochs != base.train.epochs:
            # Steps would override the arm's epochs, so keep only those set on top of a recipe's.
            asked = self.request.train
            plan = plan.updated({"train.steps": asked.steps if asked.epochs else None})
        if limit := self.study.max_epochs:
            plan = plan.updated({"train.epochs": min(plan.train.epochs or limit, limit)})
        return learner_for(plan).complete(self.context, plan, split)

    def _fit(
        self,
        plan: Settings,
        split: Split,
        title: str,
        score: Callable[[Fitted], dict[str, Any]],
        baseline: str | None = None,
    ) -> dict[str, Any]:
        """Remembered by its settings and rows, so that more seeds or arms repeat no work."""
        context, keys = self.context, list[object]([plan.model_dump(), score.__name__, baseline])
        keys += [rows.tobytes() for rows in split]
        if plan.regularizers is None or any(r.lam is None for r in plan.regularizers.values()):
            keys.append(FORM_VERSION)  # the settings alone do not say what a strength means
        stage = Stage(digest(*keys), title)
        if score.__name__ == "validate" or self.study.on == "validation":
            plan = plan.updated({"train.refit": False})

        def fit_and_score() -> dict[str, Any]:
            try:
                fitted = fit(context, plan, split, stage, baseline)
            except Diverged:
                context.progress.status(f"{title}: diverged.")
                return {}
            # Judged on training samples: leaving runs out by their test score would flatter an arm.
            seen = Evaluation(context, fitted, balanced_sample(fitted.rows, context.targets))
            if not baseline and is_at_chance(seen.clean.logits.argmax(1), seen.targets):
                context.progress.status(f"{title}: ended at chance, even on its training samples.")
                return {"at_chance": True, "curve": fitted.curves.get("final")}
            result = score(fitted)
            context.progress.status(f"{title}: {result['accuracy']:.2f}% right.")
            return result

        return context.checkpoints.run_once(stage.key, fit_and_score)

    def tune(self, arm: Arm, split: Split) -> list[dict[str, Any]]:
        """Choose the candidate of least calibrated log loss, which is steadier than accuracy."""

        def validate(fitted: Fitted) -> dict[str, Any]:
            held_out = Evaluation(self.context, fitted, split.validation)
            loss = F.cross_entropy(held_out.clean.logits, held_out.targets)
            return {"accuracy": held_out.correct().mean().item(), "loss": loss.item()}

        if arm.candidates and not len(split.validation):
            raise InputError(f"{self.context.dataset.source}: has no validation rows to spare")
        tried = []
        for candidate in arm.candidates:
            plan = self._plan(arm, candidate, split, self.request.seed + TUNING_SEED)
            title = f"Validating {arm.name} with {in_words(candidate)}"
            result = self._fit(plan, split, title, validate)
            tried.append({"settings": in_words(candidate)} | result)
        losses = np.nan_to_num([result.get("loss", np.inf) for result in tried], nan=np.inf)
        self.chosen[arm.name] = arm.candidates[int(losses.argmin())] if tried else {}
        return tried

    def measure(self, arm: Arm, split: Split, fold: int, seed: int) -> dict[str, Any]:
        study, dataset = self.study, self.context.dataset
        if not len(rows := split.test if study.on == "test" else split.validation):
            raise InputError(f"{dataset.source}: has no {study.on} samples to measure")

        def test(fitted: Fitted) -> dict[str, Any]:
            held_out = Evaluation(self.context, fitted, rows)
            taken = {name: MEASURES[name].take(held_out) for name in study.measures}
            result = {
                "accuracy": held_out.correct().mean().item(),
                "measures": {name: x.tolist() for name, x in taken.items() if x is not None},
                "groups": group_codes(dataset)[rows].tolist(),
                "curve": fitted.curves.get("final"),
            }
            if study.details and not seed and not fold:
                (logits, features, *_), targets = held_out.clean, held_out.targets
                counts = confusion(targets.numpy(), logits.argmax(1).numpy(), dataset.classes)
                mistakes = confident_mistakes(dataset, fitted.loaders, rows, logits, SHOWN_MISTAKES)
                points = map_points(features, targets)
                result["details"] = {"map": points, "confusion": counts, "mistakes": mistakes}
            return result

        plan = self._plan(arm, self.chosen[arm.name], split, self.request.seed + seed)
        is_network = learner_for(plan).name == "fusion"
        if is_network and plan.train.refit and study.on == "test" and not arm.self_tuning:
            # Nothing is left to tune, and no measure needs the temperature that a trial would give.
            split = Split(split.development, split.validation[:0], split.test)
        title = f"{arm.name}, seed {seed + 1} of {study.seeds}"
        return self._fit(plan, split, title, test, arm.baseline)


def in_words(settings: Overrides) -> str:
    short = {key.split(".", 1)[-1]: value for key, value in flatten(settings, ".").items()}
    return ", ".join(f"{key} {value}" for key, value in short.items())


def _splits(dataset: Dataset, settings: Settings) -> list[Split]:
    if settings.folds:
        return make_folds(dataset, settings.folds, settings.data, settings.seed)
    return [make_split(dataset, settings.data, settings.seed)]


def _splits_by_seed(study: Study, dataset: Dataset, settings: Settings) -> list[list[Split]]:
    by_seed = [_splits(dataset, settings)] * study.seeds
    for seed in range(1, study.seeds) if study.official_trials else []:
        trial = settings.updated({"data.trial": settings.data.trial + seed})
        official = read(Path(dataset.source), ReadRequest(trial.data))
        by_seed[seed] = _splits(dataset.with_splits_of(official), trial)
    return by_seed


def _base_plans(
    study: Study, context: FitContext, settings: Settings, splits: list[Split], budget: Budget
) -> list[dict[str | None, Settings]]:
    """For each split, a plan for each learner that the arms ask for. None is the request's own."""
    varies_model = any("model.name" in flatten(arm.settings, ".") for arm in study.arms)
    plans = {}
    for learner in dict.fromkeys(arm.settings.get("model.learner") for arm in study.arms):
        request = settings.updated({"model.learner": learner} if learner else {})
        key = f"plan-{learner_for(request).name}"
        plans[learner] = [request] * len(splits)
        if not varies_model:
            plans[learner] = plan_splits(context, request, splits, budget, key)
    return [{learner: plans[learner][n] for learner in plans} for n in range(len(splits))]


def run_study(
    study: Study,
    dataset: Dataset,
    settings: Settings,
    out: Path,
    runtime: Runtime,
    progress: Progress,
) -> dict[str, Any]:
    """Run whatever `out` does not hold yet, and write the results there."""
    began, by_seed = time.monotonic(), _splits_by_seed(study, dataset, settings)
    splits = [split for folds in by_seed for split in folds]
    if len({split.test.tobytes() for split in splits}) == 1:  # data that has no trials
        study = study.model_copy(update={"official_trials": False})
    if not runtime.on_main(lambda: holds_job_file(out, f"{FOLDER_NAME}/study.json")):
        runtime.on_main(lambda: require_unused(out))
    checkpoints = CheckpointStore(out / FOLDER_NAME, runtime)
    request = {"settings": settings.model_dump(), "data": dataset.fingerprint()}
    request["settings"]["measures"] = study.measures
    with locked(out, runtime), checkpoints.cleared_if_refused():
        refuse_changes(out, checkpoints.run_once("study", lambda: request), request)
        used = np.unique(np.concatenate([rows for split in splits for rows in split]))
        context = FitContext(dataset, used, runtime, progress, checkpoints)
        tunings = len({split.train.tobytes() for split in splits})
        trainings = sum(len(splits) + tunings * len(arm.candidates) for arm in study.arms)
        bases = _base_plans(study, context, settings, by_seed[0], Budget(began, trainings))
        progress.status(f"Trainings: {trainings}. If interrupted, the same command goes on.")
        tuning, chosen = dict[str, Any](), {arm.name: list[str]() for arm in study.arms}
        runs = {arm.name: [list[Any]() for _ in by_seed] for arm in study.arms}
        for fold, seeds_splits in enumerate(zip(*by_seed, strict=True)):
            runner = _Runner(study, context, settings, bases[fold])
            for seed, split in enumerate(seeds_splits):
                # Each trial tunes anew, as one's validation rows are tested in the others.
                for arm in study.arms if study.official_trials or not seed else []:
                    tuning.setdefault(arm.name, runner.tune(arm, split))
                    chosen[arm.name].append(in_words(runner.chosen[arm.name]))
                for arm in study.arms:
                    runs[arm.name][seed].append(runner.measure(arm, split, fold, seed))
        choices = {name: "; ".join(dict.fromkeys(picks)) for name, picks in chosen.items()}
        results = summarize(study, runs, choices, tuning, dataset.classes)
        precision = runtime.with_precision(settings.train.precision).precision
        results["notes"] = [*study.notes, f"Run on {runtime.device}, in {precision}."]
        if runtime.is_main:
            write_results(out, results)
    return runtime.on_main(lambda: json.loads((out / RESULTS).read_bytes()))
