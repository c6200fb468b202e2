"""The arms that show whether each regularizer helps on a user's data."""

import math
from pathlib import Path
from typing import Any

from viewfuse.config import Config
from viewfuse.data.dataset import Dataset
from viewfuse.errors import InputError
from viewfuse.studies.study import Arm, Settings, Study
from viewfuse.training.tuning import CANDIDATES

PLAIN = {
    "model.dropout": 0.0,
    "model.view_heads": False,
    "train.view_dropout": 0.0,
    "train.damage": 0.0,
    "regularizers": {},
}
# Three candidates each. An arm with no weight of its own spends its three on weight decay.
_DECAY = [{"train.weight_decay": value} for value in (0.005, 0.05, 0.5)]
_DROPOUT = [{"model.dropout": value} for value in (0.1, 0.25, 0.5)]
_VIEW_DROPOUT = [{"train.view_dropout": value} for value in (0.05, 0.15, 0.3)]


def _strengths(name: str) -> list[Settings]:
    return [{f"regularizers.{name}.strength": value} for value in (0.2, 1.0, 5.0)]


def _together(*lists: list[Settings]) -> list[Settings]:
    return [{k: v for part in parts for k, v in part.items()} for parts in zip(*lists, strict=True)]


def _standard_arms(views: list[str]) -> list[Arm]:
    corrreg, minmax = _strengths("corrreg"), _strengths("minmax")
    several = len(views) > 1
    added: dict[str, list[Settings]] = {
        "plain": _DECAY,
        "dropout": _DROPOUT,
        "view dropout": _VIEW_DROPOUT * several,
        "L2": _strengths("l2"),
        "CCA": _strengths("cca"),
        "CorrReg": corrreg,
        "Min-Max": minmax,
        "kernel Min-Max": _together(minmax, [{"regularizers.minmax.sigma2": 0.5}] * 3),
        "CorrReg + dropout": _together(corrreg, _DROPOUT),
        "CorrReg + view dropout": _together(corrreg, _VIEW_DROPOUT) * several,
        "CorrReg + Min-Max": _together(corrreg, minmax),
    }
    defaults: list[Settings] = [{"regularizers": candidate} for candidate in CANDIDATES]
    return [
        *(Arm(name=name, settings=PLAIN, candidates=own) for name, own in added.items() if own),
        Arm(name="default without regularizers", settings={"regularizers": {}}, candidates=_DECAY),
        Arm(name="default", candidates=defaults),
        *(
            Arm(name=f"{view} alone", settings=PLAIN | {"data.only": [view]}, candidates=_DECAY)
            for view in views * several
        ),
    ]


def _swept_arms(key: str, values: list[Any]) -> list[Arm]:
    """The default model without regularizers, and with each value of one setting."""
    if not values:
        raise InputError("--sweep needs values, as in regularizers.corrreg.strength=0.3,1,3")
    if key.partition(".")[0] in ("data", "seed", "budget", "folds"):
        raise InputError(f"--sweep cannot vary {key}, since all arms share their data and splits")
    arms = [Arm(name="no regularizer", settings={"regularizers": {}})]
    name = key.split(".", 1)[-1]
    for value in dict.fromkeys(values):
        Config().updated({key: value})  # refuse a wrong key before any training
        point = (name, value) if isinstance(value, int | float) and 0 < value < math.inf else None
        arms.append(Arm(name=f"{name} {value}", settings={key: value}, point=point))
    return arms


def comparison(dataset: Dataset, seeds: int, sweep: tuple[str, list[Any]] | None = None) -> Study:
    pictured = [column.kind != "features" for column in dataset.views.values()]
    # Damaging pictures means running the backbone anew, for every arm and seed.
    small = all(column.kind in ("features", "image", "depth") for column in dataset.views.values())
    damages = ["noisy"] if not any(pictured) else ["occluded50"] * (small and len(pictured) > 1)
    return Study(
        title=f"What helps on {Path(dataset.source).resolve().name}",
        arms=_swept_arms(*sweep) if sweep else _standard_arms(list(dataset.views)),
        seeds=seeds,
        measures=["accuracy", "balanced", "missing", *damages],
        notes=[*dataset.notes, f"Means over {seeds} seeds, on held-out samples."],
        details=True,
    )
