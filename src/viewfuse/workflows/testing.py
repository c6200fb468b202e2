"""Everything that a report needs from one fitted model and its test rows."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from viewfuse.data import Rows, group_codes
from viewfuse.evaluation.best_column import BestColumn, best_column
from viewfuse.evaluation.examples import heat_maps
from viewfuse.evaluation.importance import Attributions, attribute
from viewfuse.evaluation.robustness import Corruptions, Removals, probe
from viewfuse.evaluation.view_effects import outcomes
from viewfuse.inference import logits_alone, map_samples, predict
from viewfuse.learners import FitContext, Fitted
from viewfuse.learners.baselines import Logistic

HEAT_MAPS = 3  # of right predictions, and as many of wrong ones


class Predicted(NamedTuple):
    """Arrays with an entry for each test row. Those from the views alone are (rows, views)."""

    rows: Any
    logits: Any
    logistic_logits: Any
    alone_predicted: Any
    alone_correct: Any
    alone_brier: Any


class Findings(NamedTuple):
    """A fold's are saved as JSON, from which each part comes back as a list."""

    predicted: Predicted
    removals: Removals
    corruptions: Corruptions
    attributions: Attributions
    best_column: BestColumn | None
    heat_maps: list[dict[str, Any]]

    @classmethod
    def from_json(cls, saved: list[Any]) -> Findings:
        predicted, removals, corruptions, attributions, column, maps = saved
        parts = Predicted(*predicted), Removals(*removals), Corruptions(*corruptions)
        return cls(*parts, Attributions(*attributions), column and BestColumn(*column), maps)


def examine(
    context: FitContext, fitted: Fitted, rows: Rows, fold: int = 0, folds: int = 1
) -> Findings:
    """The `rows` are those of one `fold` of several, so they get their share of the effort."""
    share, maps = 1 / folds, len(range(fold, HEAT_MAPS, folds))
    dataset, model, targets = context.dataset, fitted.classifier, context.targets
    runtime, loaders = context.runtime, fitted.loaders

    def classify(chunk: Rows, features: list[Tensor]) -> list[Tensor]:
        output = model.classify(features)
        alone = logits_alone(model, features, output)
        return [output.logits, alone.argmax(2), *outcomes(alone, targets[chunk])]

    logits, *alone = map_samples(classify, model, loaders, rows, runtime, progress=context.progress)
    logistic = Logistic.fit_on(context, fitted.settings, loaders, fitted.rows).classifier
    logistic_logits = predict(logistic, loaders, rows, runtime).logits
    names = [view.name for view in model.views]
    return Findings(
        Predicted(rows, *map(torch.Tensor.numpy, (logits, logistic_logits, *alone))),
        *probe(dataset, model, loaders, rows, runtime, share),
        attribute(model, loaders, rows, targets, group_codes(dataset), runtime, share),
        best_column(dataset, names, fitted.rows, rows),
        heat_maps(dataset, model, loaders, rows, logits, runtime, maps),
    )
