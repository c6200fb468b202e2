"""The one way to a learner, for `train`, the estimator, `compare` and `reproduce` alike."""

from viewfuse.data import Schema, Split
from viewfuse.learners import Budget, FitContext, Fitted, Stage, learner_for
from viewfuse.runs import Run
from viewfuse.settings import Settings


def make_plan(context: FitContext, settings: Settings, split: Split, budget: Budget) -> Settings:
    """The settings with every open one chosen. It is saved, so that the clock cannot change a
    resumed job.
    """

    def plan() -> object:
        return learner_for(settings).plan(context, settings, split, budget).model_dump()

    return Settings.model_validate(context.checkpoints.run_once("plan", plan))


def fit(context: FitContext, plan: Settings, split: Split, stage: Stage) -> Fitted:
    """The learner is not told which the test rows are."""
    return learner_for(plan).fit(context, plan, split._replace(test=split.test[:0]), stage)


def make_run(context: FitContext, fitted: Fitted, schema: Schema) -> Run:
    record = {"settings": fitted.settings.model_dump()}
    metrics = {"test": None, "tuning": fitted.tuning, "curves": fitted.curves}
    runtime, encoders = context.runtime, sorted(context.encoders)
    return Run(fitted.classifier, fitted.learner, schema, runtime, encoders, record, metrics)
