"""Choose the regularizers' strengths and the temperature on validation rows."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from viewfuse.data import Rows, Split
from viewfuse.evaluation import accuracy, fit_temperature
from viewfuse.inference import (
    MISSING,
    Corruption,
    HeldOutLogits,
    calibration_sample,
    logits_alone,
    map_samples,
    tested_views,
)
from viewfuse.learners.base import Stage
from viewfuse.learners.context import FitContext
from viewfuse.learners.network.plan import Schedule, trains_encoders
from viewfuse.learners.network.trainer import Trainer
from viewfuse.settings import Settings
from viewfuse.views import fit_views

CANDIDATES: list[dict[str, dict[str, float]]] = [
    {"corrreg": {"strength": 1.0}, "minmax": {"strength": 1.0}},
    {},
    {"corrreg": {"strength": 5.0}, "minmax": {"strength": 5.0}},
]
"""The first is kept unless another is clearly better."""
MIN_VALIDATION_ROWS = 60
STANDARD_ERRORS = 2.0
TRIAL_SHARE, MIN_TRIAL_STEPS = 0.35, 100  # of the final training's steps


def trial_candidates(context: FitContext, plan: Settings, split: Split) -> list[Any]:
    """The regularizers to try. One trial still has a use before a refit: the temperature."""
    if plan.regularizers is None and len(split.validation) >= MIN_VALIDATION_ROWS:
        is_slow = trains_encoders(fit_views(context.dataset, split.train, plan))
        if plan.budget or not is_slow:
            return CANDIDATES
    return [untuned_regularizers(plan)] if plan.train.refit and len(split.validation) else []


def untuned_regularizers(plan: Settings) -> Any:
    return CANDIDATES[0] if plan.regularizers is None else plan.model_dump()["regularizers"]


def best_temperature(trainer: Trainer, logits: torch.Tensor, rows: Rows) -> float:
    given = trainer.context.dataset.weights
    weights = None if given is None else torch.tensor(given[rows])
    return fit_temperature(logits, trainer.context.targets[rows], weights)


def held_out_logits(trainer: Trainer, rows: Rows) -> HeldOutLogits:
    model = trainer.classifier
    rows = rows[calibration_sample(len(rows), len(model.views), len(model.classes))]

    def classify(_: Rows, features: list[torch.Tensor]) -> list[torch.Tensor]:
        output = model.classify(features)
        return [output.logits, logits_alone(model, features, output)]

    return HeldOutLogits(
        rows, *map_samples(classify, model, trainer.loaders, rows, trainer.runtime)
    )


def _validate(trainer: Trainer, rows: Rows) -> dict[str, Any]:
    """The temperature, the accuracy and each sample's calibrated loss, which is half that with all
    views and half that with one missing.
    """
    targets, logits = trainer.context.targets[rows], trainer.logits(rows)
    temperature = best_temperature(trainer, logits, rows)
    views = [trainer.classifier.views[n] for n in tested_views(len(trainer.loaders))]

    def losses(logits: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits / temperature, targets, reduction="none")

    removals = [Corruption(MISSING, (view.name,)) for view in views if len(views) > 1]
    with_one_missing = [trainer.logits(rows, removal) for removal in removals] or [logits]
    mean = (losses(logits) + torch.stack(list(map(losses, with_one_missing))).mean(0)) / 2
    result = {"temperature": temperature, "accuracy": accuracy(logits, targets)}
    trainer.classifier.temperature.fill_(temperature)
    return result | {"losses": mean.tolist(), "held_out": held_out_logits(trainer, rows)}


def trial_steps(plan: Settings, samples: int) -> int:
    steps = Schedule.of(plan).total_steps(samples)
    return max(round(TRIAL_SHARE * steps), min(steps, MIN_TRIAL_STEPS))


def run_trials(
    context: FitContext, plan: Settings, split: Split, stage: Stage
) -> list[dict[str, Any]]:
    """A short training with each candidate, and its result on the validation rows."""
    candidates, results = trial_candidates(context, plan, split), []
    steps = trial_steps(plan, len(split.development))

    def try_out(regularizers: Any, trial: Stage) -> dict[str, Any]:
        short = plan.updated({"regularizers": regularizers, "train.steps": steps})
        trainer = Trainer(context, short, split.train)
        history = trainer.run(trial, split.validation)
        return _validate(trainer, split.validation) | {"curve": history.curve}

    for number, candidate in enumerate(candidates):
        trial = Stage(f"{stage.key}-trial{number}", f"Trial {number + 1} of {len(candidates)}")
        result = context.checkpoints.run_once(trial.key, partial(try_out, candidate, trial))
        results.append(result | {"regularizers": candidate})
    return results


def pick(losses: list[list[float]]) -> int:
    """The candidate that beats the first by most, beyond the noise of the paired differences."""
    gains = np.array(losses[0]) - np.array(losses)
    return int(np.argmax(gains.mean(1) - STANDARD_ERRORS * gains.std(1) / np.sqrt(gains.shape[1])))
