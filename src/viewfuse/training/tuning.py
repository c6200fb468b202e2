"""Choose the regularizers' weights on validation rows, then train and calibrate the model."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from viewfuse.config import Config
from viewfuse.data.splits import Split
from viewfuse.training.bench import Bench
from viewfuse.training.feed import Feed
from viewfuse.training.inference import Damage, infer
from viewfuse.training.loop import Trainer, total_steps
from viewfuse.training.metrics import fit_temperature
from viewfuse.training.model import Model
from viewfuse.training.plan import trains_pixels

CANDIDATES: list[dict[str, dict[str, float]]] = [
    {"corrreg": {"strength": 1.0}, "minmax": {"strength": 1.0}},
    {},
    {"corrreg": {"strength": 5.0}, "minmax": {"strength": 5.0}},
]
"""The first stands unless another is clearly better."""
FEWEST_VALIDATION_ROWS = 60
STANDARD_ERRORS = 2.0
TRIAL_SHARE = 0.35


class Learned(NamedTuple):
    model: Model
    feeds: list[Feed]
    curves: dict[str, list[dict[str, float]]]
    trials: list[dict[str, Any]]
    samples_per_second: float


def _candidates(plan: Config, split: Split) -> list[Any]:
    if plan.regularizers is not None:
        return [plan.model_dump()["regularizers"]]
    affordable = not trains_pixels(plan) or plan.budget is not None
    enough = len(split.validation) >= FEWEST_VALIDATION_ROWS
    return CANDIDATES if affordable and enough else CANDIDATES[:1]


def _trials(plan: Config, split: Split) -> list[Any]:
    """With one candidate a trial still has a use before a refit: it gives the temperature."""
    candidates = _candidates(plan, split)
    return candidates if len(candidates) > 1 or (plan.train.refit and len(split.validation)) else []


def trial_share(plan: Config, split: Split) -> float:
    """The trials' steps, as a multiple of the final training's."""
    return TRIAL_SHARE * len(_trials(plan, split))


def validate(bench: Bench, trainer: Trainer, split: Split) -> dict[str, Any]:
    """The temperature, the accuracy and each validation sample's calibrated loss: half with all
    views, and half with one missing.
    """
    model, rows = trainer.model, split.validation
    targets = bench.targets[rows]
    logits = infer(model, trainer.feeds, rows, trainer.runtime).logits
    temperature = fit_temperature(logits, targets)
    lacking = [
        infer(model, trainer.feeds, rows, trainer.runtime, Damage("missing", (view.name,))).logits
        for view in (model.views if len(model.views) > 1 else [])
    ]
    losses = [
        F.cross_entropy(z / temperature, targets, reduction="none") for z in [logits, *lacking]
    ]
    return {
        "temperature": temperature,
        "accuracy": (logits.argmax(1) == targets).double().mean().item(),
        "losses": ((losses[0] + torch.stack(losses[1:] or losses).mean(0)) / 2).tolist(),
    }


def pick(losses: list[list[float]]) -> int:
    """The candidate that beats the first by most, beyond the noise of the paired differences."""
    gains = np.array(losses[0]) - np.array(losses)
    return int(np.argmax(gains.mean(1) - STANDARD_ERRORS * gains.std(1) / np.sqrt(gains.shape[1])))


def learn(bench: Bench, plan: Config, split: Split, stage: str = "model") -> Learned:
    candidates = _trials(plan, split)
    steps = total_steps(plan, len(split.known))
    short = max(round(TRIAL_SHARE * steps), min(steps, 100))

    def try_out(number: int) -> dict[str, Any]:
        config = plan.updated({"regularizers": candidates[number], "train.steps": short})
        trainer = Trainer(bench, config, split.train)
        title = f"Trial {number + 1} of {len(candidates)}"
        history = trainer.run(f"{stage}-trial{number}", title, split.validation)
        return validate(bench, trainer, split) | {"curve": history.points}

    results = [
        bench.journal.remember(f"{stage}-trial{number}", lambda n=number: try_out(n))  # type: ignore[misc]
        for number in range(len(candidates))
    ]
    best = pick([result["losses"] for result in results]) if results else 0
    config = plan.updated({"regularizers": _candidates(plan, split)[best]})
    refit = bool(plan.train.refit)
    trainer = Trainer(bench, config, split.known if refit else split.train)
    curves = {"final": trainer.run(stage, "Training", None if refit else split.validation).points}
    if refit and results:
        curves["trial"] = results[best]["curve"]
        trainer.model.temperature.fill_(results[best]["temperature"])
    elif len(split.validation):
        trainer.model.temperature.fill_(validate(bench, trainer, split)["temperature"])
    trials = [
        {
            "regularizers": candidate,
            "validation_accuracy": result["accuracy"],
            "validation_loss": float(np.mean(result["losses"])),
            "chosen": number == best,
        }
        for number, (candidate, result) in enumerate(zip(candidates, results, strict=True))
    ]
    return Learned(
        trainer.model,
        trainer.feeds,
        curves,
        trials,
        trainer.steps * trainer.size / trainer.history.seconds,
    )
