"""The arms that show what helps on a user's data: each regularizer, each learner, each view."""

import math
from pathlib import Path
from typing import Any

from viewfuse.data import Dataset
from viewfuse.errors import InputError
from viewfuse.learners import BASELINES
from viewfuse.settings import Overrides, Settings
from viewfuse.studies.study import Arm, Study
from viewfuse.views import KINDS

NETWORK: dict[str, Any] = {"model.learner": "fusion"}
PLAIN = NETWORK | {
    "model.dropout": 0.0,
    "model.view_heads": False,
    "train.view_dropout": 0.0,
    "train.damage": 0.0,
    "regularizers": {},
}
USUAL_ARMS = ("plain", "dropout", "CorrReg", "Min-Max", "CorrReg + Min-Max")
MAX_VIEWS_ALONE = 8  # with more, their arms are optional
# Three candidates each. An arm with no weight of its own spends its three on weight decay.
_DECAY: list[Overrides] = [{"train.weight_decay": value} for value in (0.005, 0.05, 0.5)]
_DROPOUT: list[Overrides] = [{"model.dropout": value} for value in (0.1, 0.25, 0.5)]
_VIEW_DROPOUT: list[Overrides] = [{"train.view_dropout": value} for value in (0.05, 0.15, 0.3)]


def _strengths(name: str) -> list[Overrides]:
    return [{f"regularizers.{name}.strength": value} for value in (0.2, 1.0, 5.0)]


def _together(*lists: list[Overrides]) -> list[Overrides]:
    return [{k: v for part in parts for k, v in part.items()} for parts in zip(*lists, strict=True)]


def _network_arms(views: list[str]) -> list[Arm]:
    corrreg, minmax = _strengths("corrreg"), _strengths("minmax")
    added: dict[str, list[Overrides]] = {
        "plain": _DECAY,
        "dropout": _DROPOUT,
        "view dropout": _VIEW_DROPOUT,
        "L2": _strengths("l2"),
        "CCA": _strengths("cca"),
        "CorrReg": corrreg,
        "Min-Max": minmax,
        "kernel Min-Max": _together(minmax, [{"regularizers.minmax.sigma2": 0.5}] * 3),
        "CorrReg + dropout": _together(corrreg, _DROPOUT),
        "CorrReg + view dropout": _together(corrreg, _VIEW_DROPOUT),
        "CorrReg + Min-Max": _together(corrreg, minmax),
    }
    arms = [
        Arm(name=name, settings=PLAIN, candidates=candidates, optional=name not in USUAL_ARMS)
        for name, candidates in added.items()
        if len(views) > 1 or "view dropout" not in name
    ]
    name = "fusion network without regularizers"
    unregularized: Overrides = {**NETWORK, "regularizers": {}}
    return [
        *arms,
        Arm(name=name, settings=unregularized, candidates=_DECAY, optional=True),
        Arm(name="fusion network", settings=NETWORK, self_tuning=True),
    ]


def _standard_arms(views: list[str]) -> list[Arm]:
    """Regularizers are measured against the plain network, and the rest against the default."""
    arms = [*_network_arms(views), Arm(name="default", self_tuning=True)]
    for view in views if len(views) > 1 else []:
        only, optional = {"data.only": [view]}, len(views) > MAX_VIEWS_ALONE
        alone = Arm(name=f"{view} alone", settings=only, self_tuning=True, optional=optional)
        arms.append(alone.model_copy(update={"against": "default"}))
    return arms + [Arm(name=name, baseline=name, against="default") for name in BASELINES]


def _swept_arms(key: str, values: list[Any]) -> list[Arm]:
    """An arm for each value of one setting: the fusion network's, unless it is the stack's."""
    if not values:
        raise InputError("--sweep needs values, as in regularizers.corrreg.strength=0.3,1,3")
    if key.partition(".")[0] in ("data", "seed", "budget", "folds"):
        raise InputError(f"--sweep cannot vary {key}, since all arms share their data and splits")
    learner: Overrides = NETWORK
    arms = [Arm(name="no regularizer", settings=NETWORK | {"regularizers": {}})]
    if key.startswith("stack.") or key == "model.learner":
        learner, arms = {"model.learner": "stack"}, [Arm(name="default", self_tuning=True)]
    name = key.split(".", 1)[-1]
    for value in dict.fromkeys(values):
        Settings().updated({key: value})  # refuse a wrong key before any training
        point = (name, value) if isinstance(value, int | float) and 0 < value < math.inf else None
        arms.append(Arm(name=f"{name} {value}", settings={**learner, key: value}, point=point))
    return arms


def comparison(dataset: Dataset, seeds: int, sweep: tuple[str, list[Any]] | None = None) -> Study:
    kinds, corruptions = [KINDS[data.kind] for data in dataset.views.values()], ["noisy"]
    if any("occluded" in kind.corruptions for kind in kinds):
        # Corrupting images means encoding them anew for every arm and seed, so do little of it.
        is_cheap = not any(kind.has_slots for kind in kinds)
        corruptions = ["occluded50"] if is_cheap and len(kinds) > 1 else []
    return Study(
        title=f"What helps on {Path(dataset.source).resolve().name}",
        arms=_swept_arms(*sweep) if sweep else _standard_arms(list(dataset.views)),
        seeds=seeds,
        measures=["accuracy", "balanced", "missing", *corruptions],
        notes=[*dataset.notes, f"Means over {seeds} seeds, on held-out samples."],
        details=True,
    )
