"""The one way to a learner, for `train`, the estimator, `compare` and `reproduce` alike."""

from typing import Any

import numpy as np

from viewfuse.data import Rows, Schema, Split, positive_class
from viewfuse.errors import warn
from viewfuse.learners import BASELINES, Budget, FitContext, Fitted, Stage, learner_for
from viewfuse.runs import Run
from viewfuse.runs.limits import Limits
from viewfuse.runs.overlap import fingerprints
from viewfuse.settings import Settings
from viewfuse.views import needs_encoder_trials


def make_plan(
    context: FitContext, settings: Settings, split: Split, budget: Budget, key: str = "plan"
) -> Settings:
    """The settings with every open one chosen. It is saved under `key`, so that the clock cannot
    change a resumed job.
    """

    def plan() -> object:
        request = settings
        if context.encoders:  # they are parts of a network
            request = settings.with_defaults({"model.learner": "fusion"})
        return learner_for(request).plan(context, request, split, budget).model_dump()

    return Settings.model_validate(context.checkpoints.run_once(key, plan))


def plan_splits(
    context: FitContext, settings: Settings, splits: list[Split], budget: Budget, key: str = "plan"
) -> list[Settings]:
    """A plan for each split. Where trials choose the encoder, each fold runs its own, since one
    fold's validation rows are another's test.
    """
    dataset, rows = context.dataset, splits[-1].train
    if len(splits) == 1 or not needs_encoder_trials(dataset, settings, rows, context.runtime):
        return [make_plan(context, settings, splits[-1], budget, key)] * len(splits)
    return [make_plan(context, settings, x, budget, f"{key}{n}") for n, x in enumerate(splits)]


def fit(
    context: FitContext, plan: Settings, split: Split, stage: Stage, baseline: str | None = None
) -> Fitted:
    """With the plan's learner, or one of `BASELINES`. It is not told which the test rows are."""
    learner = BASELINES[baseline] if baseline else learner_for(plan)
    return learner.fit(context, plan, split._replace(test=split.test[:0]), stage)


def positive_for(context: FitContext, classes: list[str], settings: Settings) -> str | None:
    sizes = context.targets[context.targets >= 0].bincount(minlength=len(classes)).tolist()
    number = positive_class(classes, sizes, settings.data.positive)
    return None if number is None else classes[number]


def make_run(context: FitContext, fitted: Fitted, schema: Schema, rows: Rows) -> Run:
    """`rows` are all that the learner saw, for training or for validation."""
    record = {"settings": fitted.settings.model_dump()}
    notes = [note for x in fitted.loaders for note in x.view.notes_on_fit(x.preprocessor)]
    for loader in fitted.loaders:
        notes += loader.view.notes_on_data(loader.data, fitted.settings)
    warn(*notes)
    metrics: dict[str, Any] = {"test": None, "tuning": fitted.tuning, "curves": fitted.curves}
    metrics["experts"] = fitted.experts
    metrics["notes"] = [*context.dataset.notes, *notes]
    runtime, encoders = context.runtime, sorted(context.encoders)
    run = Run(fitted.classifier, fitted.learner, schema, runtime, encoders, record, metrics)
    run.limits = Limits.fit(context, fitted)
    run.positive = positive_for(context, fitted.classifier.classes, fitted.settings)
    run.trained_on = np.unique(fingerprints(fitted.loaders)[rows])
    return run
