"""Choices that need a trial on the data or a look at the clock. Test rows play no part."""

import time
from dataclasses import replace

import numpy as np
import torch

from viewfuse.config import Config
from viewfuse.data.splits import Split, thin
from viewfuse.models.backbones import SMALL_CNN
from viewfuse.training.bench import Bench
from viewfuse.training.inference import infer
from viewfuse.training.journal import Journal
from viewfuse.training.loop import Trainer, total_steps
from viewfuse.training.plan import (
    SMALL_PICTURE,
    backbone_sizes,
    picture_sizes,
    pictures_per_sample,
    resolve,
    trains_pixels,
)
from viewfuse.training.tuning import CANDIDATES, trial_share
from viewfuse.views.kinds import KINDS
from viewfuse.views.pictures import Pictures

PILOT_PICTURES = 2000
PILOT_STEPS = 250


def _pilot_accuracy(bench: Bench, config: Config, split: Split, title: str) -> float:
    changes = {"train.steps": PILOT_STEPS, "regularizers": {}, "model.finetune": False}
    config = resolve(bench, config.updated(changes), split)
    trainer = Trainer(replace(bench, visible=split.known, journal=Journal()), config, split.train)
    trainer.run("pilot", title)
    logits = infer(trainer.model, trainer.feeds, split.validation, trainer.runtime).logits
    return (logits.argmax(1) == bench.targets[split.validation]).float().mean().item()


def _pick_encoder(bench: Bench, config: Config, split: Split) -> Config:
    """On small pictures a network from scratch can beat pretrained features, so try both."""
    sizes, model = picture_sizes(bench, config, split), config.model
    open_ = model.name == "auto" and not model.backbones and not bench.encoders and model.pretrained
    if not (open_ and sizes and max(sizes.values()) <= SMALL_PICTURE and len(split.validation)):
        return config
    most = PILOT_PICTURES // pictures_per_sample(bench, config, list(sizes))
    most = min(most, round(most * (config.budget or 5) / 5))
    train = thin(bench.dataset, split.train, max(most, 2 * len(bench.classes)), config.seed)
    sample = Split(
        train, thin(bench.dataset, split.validation, most // 4 + 1, config.seed), train[:0]
    )
    scratch = config.updated({"model.name": SMALL_CNN})
    small = config.updated({"images.backbone_size": config.images.backbone_size or 112})
    borrowed = _pilot_accuracy(bench, small, sample, "Trying pretrained")
    own = _pilot_accuracy(bench, scratch, sample, "Trying from scratch")
    bench.progress.say(
        f"In short trials, pretrained features reached {borrowed:.1%} on validation samples, and a "
        f"network from scratch {own:.1%}."
    )
    return scratch if own > borrowed else config


def _encoding_seconds(bench: Bench, plan: Config) -> float:
    """How long the frozen backbones would take over all samples."""
    total = 0.0
    for name in plan.model.backbones:
        column = bench.dataset.views[name]
        view = KINDS[column.kind].fit(name, column, bench.visible, plan)
        if isinstance(view, Pictures) and view.frozen:
            with (
                torch.no_grad(),
                bench.runtime.seeded(),
                bench.runtime.at(plan.train.precision).autocast(),
            ):
                reader = view.reader(plan, fresh=False).to(bench.runtime.device).eval()
                batch = view.example(max(24 // pictures_per_sample(bench, plan, [name]), 1))
                for _ in range(2):  # the first call also prepares the kernels
                    began = time.monotonic()
                    reader(batch.to(bench.runtime.device)).cpu()
            total += (time.monotonic() - began) / len(batch) * len(bench.dataset)
    return max(bench.runtime.gather(total))


def _step_seconds(bench: Bench, plan: Config, split: Split) -> float:
    silent, seconds = bench.journal, 0.0
    bench.journal = Journal()
    for steps in (2, 6 if trains_pixels(plan) else 30):  # the first steps are always slow
        changes = {
            "train.steps": steps,
            "regularizers": plan.model_dump()["regularizers"] or CANDIDATES[0],
        }
        seconds = (
            Trainer(bench, plan.updated(changes), split.train).run("timing", "Timing").seconds
            / steps
        )
    bench.journal = silent
    return max(bench.runtime.gather(seconds))


def choose_plan(
    bench: Bench, config: Config, split: Split, began: float, trainings: float | None = None
) -> Config:
    """The full plan. A time budget, counted from `began`, becomes a size and a number of steps.

    A study says how many `trainings` must share the budget.
    """
    config = _pick_encoder(bench, config, split)
    plan = resolve(bench, config, split)
    if config.budget is None:
        return plan

    def seconds_left() -> float:
        return min(bench.runtime.gather(60 * (config.budget or 0) - (time.monotonic() - began)))

    if plan.images.backbone_size and not (config.images.backbone_size or config.images.size):
        cost = _encoding_seconds(bench, plan) / plan.images.backbone_size**2
        ladder, left = backbone_sizes(list(plan.model.backbones.values())), seconds_left()
        fitting = [
            s for s in ladder if s <= plan.images.backbone_size and cost * s * s < 0.7 * left
        ]
        if not fitting:
            bench.progress.say(
                f"The backbone alone needs about {cost * ladder[-1] ** 2 / 60:.1f} minutes."
            )
        plan = resolve(
            bench, config.updated({"images.backbone_size": (fitting or ladder[-1:])[0]}), split
        )
    per_step = _step_seconds(bench, plan, split)
    trainings = trainings or (1 + trial_share(plan, split)) * (1 + (config.folds or 0))
    usual = total_steps(plan, len(split.known))
    most = (
        3 * usual
        if trains_pixels(plan) and not (config.train.epochs or config.train.steps)
        else usual
    )
    steps = int(np.clip(0.75 * seconds_left() / per_step / trainings, min(20, most), most))
    return plan.updated({"train.steps": steps})
