"""The network as a learner: plan it, tune its regularizers, train it and calibrate it."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from viewfuse.data import Split
from viewfuse.inference import HeldOutLogits
from viewfuse.learners.base import Budget, Fitted, Learner, Stage
from viewfuse.learners.context import Encoders, FitContext
from viewfuse.learners.network import tuning
from viewfuse.learners.network.architectures import ARCHITECTURES, Inputs, network_options
from viewfuse.learners.network.budget import plan_within
from viewfuse.learners.network.pilot import choose_encoder
from viewfuse.learners.network.plan import complete_settings
from viewfuse.learners.network.trainer import Trainer
from viewfuse.models.backbones import Weights
from viewfuse.models.network import NetworkOptions
from viewfuse.settings import Settings
from viewfuse.views import View


class NetworkLearner(Learner):
    name: ClassVar[str] = "fusion"
    architecture: str
    options: NetworkOptions

    @classmethod
    def for_plan(cls, plan: Settings) -> NetworkLearner:
        architecture = plan.model.name if plan.model.name in ARCHITECTURES else "fusion"
        return cls(architecture=architecture, options=network_options(plan))

    def build(
        self, views: list[View], examples: list[Tensor], class_count: int, encoders: Encoders
    ) -> nn.Module:
        inputs = Inputs(views, examples, class_count, encoders, Weights())
        return ARCHITECTURES[self.architecture].build(inputs, self.options)

    @classmethod
    def complete(cls, context: FitContext, settings: Settings, split: Split) -> Settings:
        return complete_settings(context, settings, split)

    @classmethod
    def plan(
        cls, context: FitContext, settings: Settings, split: Split, budget: Budget
    ) -> Settings:
        settings = choose_encoder(context, settings, split)
        if settings.budget is None:
            return complete_settings(context, settings, split)
        return plan_within(context, settings, split, settings.budget, budget)

    @classmethod
    def describe(cls, plan: Settings) -> str:
        architecture = cls.for_plan(plan).architecture
        return "a fusion network" if architecture == "fusion" else architecture

    @classmethod
    def fit(cls, context: FitContext, plan: Settings, split: Split, stage: Stage) -> Fitted:
        trials = tuning.run_trials(context, plan, split, stage)
        best = trials[tuning.pick([trial["losses"] for trial in trials])] if trials else None
        regularizers = best["regularizers"] if best else tuning.untuned_regularizers(plan)
        plan, refit = plan.updated({"regularizers": regularizers}), plan.train.refit
        trainer = Trainer(context, plan, split.development if refit else split.train)
        history = trainer.run(stage, None if refit else split.validation)
        curves, held_out = {"final": history.curve}, None
        if refit and best:  # the final network has seen the validation rows, so a trial's must do
            curves["trial"], (rows, *logits) = best["curve"], best["held_out"]
            trainer.classifier.temperature.fill_(best["temperature"])
            held_out = HeldOutLogits(np.array(rows), *map(torch.tensor, logits))
        elif len(rows := split.validation):
            temperature = tuning.best_temperature(trainer, trainer.logits(rows), rows)
            trainer.classifier.temperature.fill_(temperature)
            held_out = tuning.held_out_logits(trainer, rows)
        record = [
            {
                "regularizers": trial["regularizers"],
                "validation_accuracy": trial["accuracy"],
                "validation_loss": float(np.mean(trial["losses"])),
                "chosen": trial is best,
            }
            for trial in trials
        ]
        step_seconds = history.seconds / trainer.steps
        parts = cls.for_plan(plan), trainer.classifier, trainer.loaders, trainer.rows, plan
        speed = trainer.batch_size / step_seconds
        return Fitted(
            *parts,
            curves,
            record,
            samples_per_second=speed,
            seconds_per_step=step_seconds,
            held_out=held_out,
        )
