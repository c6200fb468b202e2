"""What every learner provides."""

import time
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from viewfuse.data import Rows, Split
from viewfuse.inference import Classifier, HeldOutLogits
from viewfuse.learners.context import Encoders, FitContext
from viewfuse.runtime import Runtime
from viewfuse.settings import Section, Settings
from viewfuse.views import View, ViewLoader, complete_encoder_settings


class Budget(NamedTuple):
    began: float
    """When the job did, by `time.monotonic`."""
    trainings: float | None = None
    """How many share the time, if that is not just one fit's."""

    def seconds_left(self, minutes: float, runtime: Runtime) -> float:
        return min(runtime.gather(60 * minutes - (time.monotonic() - self.began)))


class Stage(NamedTuple):
    """Names one fit: `key` for its checkpoints, and `title` for its progress bar."""

    key: str = "model"
    title: str = "Training"


class Learner(Section):
    """Learns from the views' features. An instance's fields are whatever `build` needs to make its
    module again. A run saves them beside the module's tensors.

    A new learner needs `name`, `fit` and `build`.
    """

    name: ClassVar[str]

    @classmethod
    def fit(cls, context: FitContext, plan: Settings, split: Split, stage: Stage) -> Fitted:
        """Learn from `split.train`, and use `split.validation` as it likes, but never `split.test`.

        Features come from `context.loaders`, with their presence in each loader's `data.present`.
        Labels are `context.targets`, and groups are `group_codes(context.dataset)`.
        """
        raise NotImplementedError

    def build(
        self, views: list[View], examples: list[Tensor], class_count: int, encoders: Encoders
    ) -> nn.Module:
        """An unfitted module from a list of the views' features, like `examples`, to an `Output`.
        A sample that lacks a view is all zeros there.
        """
        raise NotImplementedError

    @classmethod
    def complete(cls, context: FitContext, settings: Settings, split: Split) -> Settings:
        """Fill in the open settings by rule. Doing so twice changes nothing."""
        return complete_encoder_settings(context.dataset, settings, split.train, context.runtime)

    @classmethod
    def plan(
        cls, context: FitContext, settings: Settings, split: Split, budget: Budget
    ) -> Settings:
        """Like `complete`, but it may run trials and look at the clock, so its result is saved."""
        return cls.complete(context, settings, split)

    @classmethod
    def describe(cls, plan: Settings) -> str:
        return cls.name


@dataclass
class Fitted:
    """A learner's result, with a record of how it came about."""

    learner: Learner
    classifier: Classifier
    loaders: list[ViewLoader]
    rows: Rows
    """The samples that it was finally trained on."""
    settings: Settings
    """The plan, with any choices that the fit made."""
    curves: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    tuning: list[dict[str, Any]] = field(default_factory=list)
    experts: list[dict[str, Any]] = field(default_factory=list)
    samples_per_second: float = 0.0
    seconds_per_step: float = 0.0
    held_out: HeldOutLogits | None = None
    """Predictions on training rows by models that did not see them, if it made any."""
