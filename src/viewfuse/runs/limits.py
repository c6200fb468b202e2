"""What a run knows of its own limits: held-out predictions, and what is familiar."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Rows, subject_codes
from viewfuse.inference import Calibration, ViewFamiliarity, calibration_sample, fit_familiarity
from viewfuse.inference.summary import Summary
from viewfuse.learners import FitContext, Fitted
from viewfuse.views import ViewLoader


def present_views(loaders: Sequence[ViewLoader], rows: Rows) -> Tensor:
    """(rows, views) flags."""
    return torch.from_numpy(np.stack([loader.data.present[rows] for loader in loaders], 1))


def _calibration(context: FitContext, fitted: Fitted) -> Calibration | None:
    if (held_out := fitted.held_out) is None:
        return None
    classes = len(context.dataset.classes)
    kept = calibration_sample(len(held_out.rows), len(fitted.loaders), classes)
    rows, weights = held_out.rows[kept], context.sample_weights(fitted.settings, fitted.rows)
    sizes = torch.bincount(context.targets[fitted.rows], weights[fitted.rows], classes) + 0.5
    return Calibration(
        held_out.logits[kept].float(),
        held_out.alone[kept].float(),
        present_views(fitted.loaders, rows),
        context.targets[rows],
        torch.from_numpy(np.unique(subject_codes(context.dataset)[rows], return_inverse=True)[1]),
        (sizes / sizes.sum()).log().float(),
    )


@dataclass(frozen=True)
class Limits:
    familiarity: dict[int, ViewFamiliarity]
    """By the view's number."""
    calibration: Calibration | None

    @classmethod
    def fit(cls, context: FitContext, fitted: Fitted) -> Self:
        with context.runtime.seeded("familiarity"):
            familiarity = fit_familiarity(context.dataset, fitted.loaders, fitted.rows)
        return cls(familiarity, _calibration(context, fitted))

    def tensors(self) -> dict[str, Tensor]:
        """By their names in a run's file."""
        calibration = vars(self.calibration) if self.calibration else {}
        named = {f"calibration.{key}": tensor for key, tensor in calibration.items()}
        for number, view in self.familiarity.items():
            own = view.summary._asdict() | {"usual": view.usual, "limits": view.limits}
            named |= {f"familiarity.{number}.{key}": tensor for key, tensor in own.items()}
        return named

    @classmethod
    def from_tensors(cls, named: dict[str, Tensor]) -> Self:
        familiarity, calibration = {}, None
        for prefix in [key.removesuffix("limits") for key in named if key.endswith(".limits")]:
            summary = Summary(*(named[prefix + key] for key in Summary._fields))
            view = ViewFamiliarity(summary, named[prefix + "usual"], named[prefix + "limits"])
            familiarity[int(prefix.split(".")[1])] = view
        if "calibration.labels" in named:
            calibration = Calibration(
                *(named[f"calibration.{x.name}"] for x in fields(Calibration))
            )
        return cls(dict(sorted(familiarity.items())), calibration)
