"""Choose between encoders by short trials on validation rows."""

from dataclasses import replace
from functools import partial

from viewfuse.checkpoints import CheckpointStore
from viewfuse.data import Split, subsample
from viewfuse.evaluation import accuracy
from viewfuse.learners.base import Stage
from viewfuse.learners.context import FitContext
from viewfuse.learners.network.architectures import architecture_for
from viewfuse.learners.network.plan import complete_settings
from viewfuse.learners.network.shortcuts import harmless_shortcuts
from viewfuse.learners.network.trainer import Trainer
from viewfuse.settings import Overrides, Settings
from viewfuse.views import encoder_candidates, fit_views

PILOT_PASSES, PILOT_STEPS = 2000, 250
FULL_PILOT_MINUTES = 5  # a smaller budget gets a smaller pilot


def choose_encoder(context: FitContext, settings: Settings, split: Split) -> Settings:
    if architecture_for(settings.model.name).backbone != "auto" or context.encoders:
        return settings
    key = settings.updated({"model.learner": None}), split.train.tobytes()
    trials = partial(_trials, context, settings, split)
    return settings.updated(context.reuse(("pilot", key[1]), key, trials))  # once for all learners


def _trials(context: FitContext, settings: Settings, split: Split) -> Overrides:
    chosen: Overrides = {}
    if encoder_candidates(context.dataset, settings, split.train) and len(split.validation):
        chosen = _best_candidate(context, settings, split)
    return {**chosen, **harmless_shortcuts(context, settings.updated(chosen), split)}


def _best_candidate(context: FitContext, settings: Settings, split: Split) -> Overrides:
    dataset = context.dataset
    candidates = encoder_candidates(dataset, settings, split.train)
    passes = sum(view.encoder_passes for view in fit_views(dataset, split.train, settings))
    share = min((settings.budget or FULL_PILOT_MINUTES) / FULL_PILOT_MINUTES, 1)
    limit = round(PILOT_PASSES // passes * share)
    train = subsample(dataset, split.train, max(limit, 2 * len(dataset.classes)), settings.seed)
    validation = subsample(dataset, split.validation, limit // 4 + 1, settings.seed)
    sample = Split(train, validation, train[:0])
    scores, short = {}, settings.updated({"train.steps": PILOT_STEPS, "regularizers": {}})
    for title, overrides, trial_overrides in candidates:
        pilot = replace(context, rows=sample.development, checkpoints=CheckpointStore(), latest={})
        plan = complete_settings(context, short.updated(overrides).updated(trial_overrides), sample)
        trainer = Trainer(pilot, plan, sample.train)
        trainer.run(Stage("pilot", f"Trying {title}"))
        scores[title] = accuracy(trainer.logits(validation), context.targets[validation])
    results = "; ".join(f"{title}, {score:.1%}" for title, score in scores.items())
    context.progress.status(f"Accuracy on validation samples after short trials: {results}.")
    return max(candidates, key=lambda candidate: scores[candidate.title]).overrides
