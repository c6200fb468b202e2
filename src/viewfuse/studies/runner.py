"""Tune and train every arm of a study on the same seeds and splits, resumably."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch.nn.functional as F

from viewfuse.config import Config, flatten
from viewfuse.data.dataset import Dataset, Request
from viewfuse.data.sources import read
from viewfuse.data.splits import Split, group_codes, make_folds, make_split
from viewfuse.errors import InputError
from viewfuse.progress import Progress
from viewfuse.regularizers.cost import FORM_VERSION
from viewfuse.report.charts import confusion
from viewfuse.storage import digest
from viewfuse.studies.chance import ended_at_chance
from viewfuse.studies.measures import MEASURES, Trained
from viewfuse.studies.results import RESULTS, summarize, write_results
from viewfuse.studies.study import Arm, Settings, Study
from viewfuse.training.bench import Bench
from viewfuse.training.choosing import choose_plan
from viewfuse.training.diagnosis import confident_mistakes, map_points
from viewfuse.training.folder import PROGRESS, require_unused
from viewfuse.training.journal import Journal, exclusive, refuse_changes
from viewfuse.training.loop import Diverged, Trainer
from viewfuse.training.metrics import fit_temperature
from viewfuse.training.plan import resolve
from viewfuse.training.runtime import Runtime

TUNING_SEED = 1_000_003  # apart from the reported seeds, which would else include a lucky winner


@dataclass
class _Runner:
    study: Study
    bench: Bench
    request: Config
    base: Config
    """The request, with every open setting planned."""
    chosen: dict[str, Settings] = field(default_factory=dict)
    """Each arm's candidate, on the split that was tuned last."""

    def _config(self, arm: Arm, candidate: Settings, split: Split, seed: int) -> Config:
        config = self.base.updated(arm.settings)
        for name in arm.inherit:
            config = config.updated(self.chosen[name])
        config = config.updated(candidate).updated({"seed": seed % 2**32})
        if config.train.epochs != self.base.train.epochs:
            # Steps would override the arm's epochs, so keep only those set on top of a recipe's.
            asked = self.request.train
            config = config.updated({"train.steps": asked.steps if asked.epochs else None})
        if most := self.study.most_epochs:
            config = config.updated({"train.epochs": min(config.train.epochs or most, most)})
        return resolve(self.bench, config, split)

    def _train(
        self, config: Config, split: Split, title: str, score: Callable[[Trainer], dict[str, Any]]
    ) -> dict[str, Any]:
        """Remembered by its settings and rows, so that more seeds or arms repeat no work."""
        keys: list[object] = [config.model_dump(), score.__name__]
        keys += [rows.tobytes() for rows in split]
        if any(options.lam is None for options in (config.regularizers or {}).values()):
            keys.append(FORM_VERSION)  # the settings alone do not say what a strength means
        stage = digest(*keys)

        def train() -> dict[str, Any]:
            trainer = Trainer(self.bench, config, split.train)
            try:
                trainer.run(stage, title, split.validation)
            except Diverged:
                self.bench.progress.say(f"{title}: diverged.")
                return {}
            if ended_at_chance(trainer):
                self.bench.progress.say(f"{title}: ended at chance, even on its training samples.")
                return {"at_chance": True, "curve": trainer.history.points}
            result = score(trainer)
            self.bench.progress.say(f"{title}: {result['accuracy']:.2f}% right.")
            return result

        return self.bench.journal.remember(stage, train)

    def tune(self, arm: Arm, split: Split) -> list[dict[str, Any]]:
        """Choose the candidate of least calibrated log loss, which is steadier than accuracy."""

        def validate(trainer: Trainer) -> dict[str, Any]:
            trained = Trained(trainer, split.validation)
            logits = trained.answers.logits
            loss = F.cross_entropy(
                logits / fit_temperature(logits, trained.targets), trained.targets
            )
            return {"accuracy": trained.right().mean().item(), "loss": loss.item()}

        if arm.candidates and not len(split.validation):
            raise InputError(f"{self.bench.dataset.source}: is too small to spare validation rows")
        tried = []
        for candidate in arm.candidates:
            config = self._config(arm, candidate, split, self.base.seed + TUNING_SEED)
            title = f"Validating {arm.name} with {in_words(candidate)}"
            tried.append(
                {"settings": in_words(candidate)} | self._train(config, split, title, validate)
            )
        losses = np.nan_to_num([result.get("loss", np.inf) for result in tried], nan=np.inf)
        self.chosen[arm.name] = arm.candidates[int(losses.argmin())] if tried else {}
        return tried

    def measure(self, arm: Arm, split: Split, fold: int, seed: int) -> dict[str, Any]:
        study = self.study
        rows = split.test if study.on == "test" else split.validation
        if not len(rows):
            raise InputError(f"{self.bench.dataset.source}: has no {study.on} samples to measure")

        def test(trainer: Trainer) -> dict[str, Any]:
            trained = Trained(trainer, rows)
            taken = {name: MEASURES[name].take(trained) for name in study.measures}
            result = {
                "accuracy": trained.right().mean().item(),
                "measures": {name: own.tolist() for name, own in taken.items() if own is not None},
                "groups": group_codes(self.bench.dataset)[rows].tolist(),
                "curve": trainer.history.points,
            }
            if study.details and not seed and not fold:
                logits, features, *_ = trained.answers
                answers = logits.argmax(1).numpy()
                result["details"] = {
                    "map": map_points(features, trained.targets),
                    "confusion": confusion(trained.targets.numpy(), answers, self.bench.classes),
                    "mistakes": confident_mistakes(self.bench, trainer.feeds, rows, logits)[:4],
                }
            return result

        config = self._config(arm, self.chosen[arm.name], split, self.base.seed + seed)
        if config.train.refit and study.on == "test":
            split = Split(split.known, split.validation[:0], split.test)
        return self._train(config, split, f"{arm.name}, seed {seed + 1} of {study.seeds}", test)


def in_words(settings: Settings) -> str:
    short = {key.split(".", 1)[-1]: value for key, value in flatten(settings, ".").items()}
    return ", ".join(f"{key} {value}" for key, value in short.items())


def _splits(dataset: Dataset, config: Config) -> list[Split]:
    if config.folds:
        return make_folds(dataset, config.folds, config.data, config.seed)
    return [make_split(dataset, config.data, config.seed)]


def _splits_by_seed(study: Study, dataset: Dataset, config: Config) -> list[list[Split]]:
    by_seed = [_splits(dataset, config)] * study.seeds
    for seed in range(1, study.seeds) if study.official_trials else []:
        own = config.updated({"data.trial": config.data.trial + seed})
        official = read(Path(dataset.source), Request(own.data))
        by_seed[seed] = _splits(dataset.with_splits_of(official), own)
    return by_seed


def run_study(
    study: Study, dataset: Dataset, config: Config, out: Path, runtime: Runtime, progress: Progress
) -> dict[str, Any]:
    """Run whatever `out` does not hold yet, and write the results there."""
    began, by_seed = time.monotonic(), _splits_by_seed(study, dataset, config)
    splits = [split for own in by_seed for split in own]
    if len({split.test.tobytes() for split in splits}) == 1:  # data that has no trials
        study = study.model_copy(update={"official_trials": False})
    if not runtime.from_leader((out / PROGRESS / "study.json").exists):
        runtime.from_leader(lambda: require_unused(out))
    journal = Journal(out / PROGRESS, runtime)
    request = {"settings": config.model_dump(), "data": dataset.fingerprint()}
    request["settings"]["measures"] = study.measures
    with exclusive(out, runtime), journal.cleared_if_refused():
        refuse_changes(out, journal.remember("study", lambda: request), request)
        used = np.unique(np.concatenate([rows for split in splits for rows in split]))
        bench = Bench(dataset, used, runtime, progress, journal)
        tunings = len({split.train.tobytes() for split in splits})
        trainings = sum(len(splits) + tunings * len(arm.candidates) for arm in study.arms)

        def plan() -> dict[str, Any]:
            per_arm = any("model.name" in flatten(arm.settings, ".") for arm in study.arms)
            base = config if per_arm else choose_plan(bench, config, splits[0], began, trainings)
            return base.model_dump()

        planned = Config.model_validate(journal.remember("plan", plan))
        runner = _Runner(study, bench, config, planned)
        progress.say(f"Trainings: {trainings}. If interrupted, the same command goes on.")
        tuning, chosen = dict[str, Any](), {arm.name: list[str]() for arm in study.arms}
        runs = {arm.name: [list[Any]() for _ in by_seed] for arm in study.arms}
        for fold, own_splits in enumerate(zip(*by_seed, strict=True)):
            for seed, split in enumerate(own_splits):
                # Each trial tunes anew, as one's validation rows are tested in the others.
                for arm in study.arms if study.official_trials or not seed else []:
                    tuning.setdefault(arm.name, runner.tune(arm, split))
                    chosen[arm.name].append(in_words(runner.chosen[arm.name]))
                for arm in study.arms:
                    runs[arm.name][seed].append(runner.measure(arm, split, fold, seed))
        choices = {name: "; ".join(dict.fromkeys(own)) for name, own in chosen.items()}
        results = summarize(study, runs, choices, tuning, bench.classes)
        precision = runtime.at(config.train.precision).precision
        results["notes"] = [*study.notes, f"Run on {runtime.device}, in {precision}."]
        if runtime.leads:
            write_results(out, results)
    return runtime.from_leader(lambda: json.loads((out / RESULTS).read_bytes()))
