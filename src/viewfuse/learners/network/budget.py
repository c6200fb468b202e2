"""Turn a time budget into encoder sizes and a number of steps, by timing a little of each."""

import time
from dataclasses import replace

import torch

from viewfuse.checkpoints import CheckpointStore
from viewfuse.data import Split
from viewfuse.errors import warn
from viewfuse.learners.base import Budget, Stage
from viewfuse.learners.context import FitContext
from viewfuse.learners.network import tuning
from viewfuse.learners.network.plan import Schedule, complete_settings, trains_encoders
from viewfuse.learners.network.trainer import Trainer
from viewfuse.models.backbones import Weights
from viewfuse.settings import Settings
from viewfuse.views import cheaper_encoders, fit_views
from viewfuse.views.frozen import FrozenEncoder

ENCODING_SHARE, TRAINING_SHARE = 0.7, 0.75  # of the time that is left before each
TIMED_PASSES, MIN_STEPS = 24, 20


@torch.no_grad()
def _encoding_seconds(context: FitContext, plan: Settings) -> float:
    """How long the frozen encoders would take over all samples."""
    total, runtime = 0.0, context.runtime
    for view in fit_views(context.dataset, context.rows, plan):
        if view.encoder_mode == "frozen":
            with runtime.seeded():
                preprocessor = view.preprocessor(Weights()).to(runtime.device).eval()
            batch = view.example(max(TIMED_PASSES // view.encoder_passes, 1))
            encoder, scaled = preprocessor.encode, preprocessor.scale(batch.to(runtime.device))
            assert isinstance(encoder, FrozenEncoder)
            for _ in range(2):  # the first call also prepares the kernels
                began = time.monotonic()
                encoder.backbone(encoder.items_in(scaled)).cpu()
            total += (time.monotonic() - began) / len(batch) * len(context.dataset)
    return max(runtime.gather(total))


def _step_seconds(context: FitContext, plan: Settings, split: Split, timed_steps: int) -> float:
    unsaved = replace(context, checkpoints=CheckpointStore())
    for steps in (2, timed_steps):  # the first steps are always slow
        changes = {"train.steps": steps, "regularizers": tuning.untuned_regularizers(plan)}
        trainer = Trainer(unsaved, plan.updated(changes), split.train)
        history = trainer.run(Stage("timing", "Timing"))
    return max(context.runtime.gather(history.seconds / timed_steps))


def plan_within(
    context: FitContext, settings: Settings, split: Split, minutes: float, budget: Budget
) -> Settings:
    plan, runtime = complete_settings(context, settings, split), context.runtime
    if options := cheaper_encoders(settings, plan):
        seconds = _encoding_seconds(context, plan)
        allowed = ENCODING_SHARE * budget.seconds_left(minutes, runtime)
        overrides, cost = next((o for o in options if o[1] * seconds < allowed), options[-1])
        if cost * seconds > max(allowed, 0):
            warn(f"The pretrained encoder alone needs about {cost * seconds / 60:.1f} minutes.")
        plan = complete_settings(context, settings.updated(overrides), split)
    is_slow = trains_encoders(fit_views(context.dataset, split.train, plan))
    step_seconds = _step_seconds(context, plan, split, 6 if is_slow else 30)
    trials = tuning.TRIAL_SHARE * len(tuning.trial_candidates(context, plan, split))
    trainings = budget.trainings or (1 + trials) * (1 + (settings.folds or 0))
    max_steps = Schedule.of(plan).total_steps(len(split.development))
    if is_slow and not (settings.train.epochs or settings.train.steps):
        max_steps *= 3  # the default is kept short for such networks, so spare time helps
    steps = TRAINING_SHARE * budget.seconds_left(minutes, runtime) / step_seconds / trainings
    return plan.updated({"train.steps": int(min(max(steps, MIN_STEPS), max_steps))})
