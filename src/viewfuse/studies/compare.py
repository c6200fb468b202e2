"""The arms that show whether each regularizer helps on a user's data."""

import math
from pathlib import Path
from typing import Any

from viewfuse.data import Dataset
from viewfuse.errors import InputError
from viewfuse.settings import Overrides, Settings
from viewfuse.studies.study import Arm, Study
from viewfuse.views import KINDS

PLAIN = {
    "model.dropout": 0.0,
    "model.view_heads": False,
    "train.view_dropout": 0.0,
    "train.damage": 0.0,
    "regularizers": {},
}
# Three candidates each. An arm with no weight of its own spends its three on weight decay.
_DECAY: list[Overrides] = [{"train.weight_decay": value} for value in (0.005, 0.05, 0.5)]
_DROPOUT: list[Overrides] = [{"model.dropout": value} for value in (0.1, 0.25, 0.5)]
_VIEW_DROPOUT: list[Overrides] = [{"train.view_dropout": value} for value in (0.05, 0.15, 0.3)]


def _strengths(name: str) -> list[Overrides]:
    return [{f"regularizers.{name}.strength": value} for value in (0.2, 1.0, 5.0)]


def _together(*lists: list[Overrides]) -> list[Overrides]:
    return [{k: v for part in parts for k, v in part.items()} for parts in zip(*lists, strict=True)]


def _standard_arms(views: list[str]) -> list[Arm]:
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
    arms = [Arm(name=name, settings=PLAIN, candidates=added[name]) for name in added]
    unregularized: Overrides = {"regularizers": {}}
    arms.append(Arm(name="default without regularizers", settings=unregularized, candidates=_DECAY))
    arms.append(Arm(name="default", self_tuning=True))
    if len(views) == 1:
        return [arm for arm in arms if "view dropout" not in arm.name]
    alone = {f"{view} alone": PLAIN | {"data.only": [view]} for view in views}
    return arms + [Arm(name=name, settings=alone[name], candidates=_DECAY) for name in alone]


def _swept_arms(key: str, values: list[Any]) -> list[Arm]:
    """The default model without regularizers, and with each value of one setting."""
    if not values:
        raise InputError("--sweep needs values, as in regularizers.corrreg.strength=0.3,1,3")
    if key.partition(".")[0] in ("data", "seed", "budget", "folds"):
        raise InputError(f"--sweep cannot vary {key}, since all arms share their data and splits")
    arms = [Arm(name="no regularizer", settings={"regularizers": {}})]
    name = key.split(".", 1)[-1]
    for value in dict.fromkeys(values):
        Settings().updated({key: value})  # refuse a wrong key before any training
        point = (name, value) if isinstance(value, int | float) and 0 < value < math.inf else None
        arms.append(Arm(name=f"{name} {value}", settings={key: value}, point=point))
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
