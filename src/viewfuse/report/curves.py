"""The geometry of the ROC, precision-recall and calibration charts, on a unit square."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from viewfuse.evaluation.intervals import share_interval
from viewfuse.report.charts import colour

LEFT, TOP, SIDE = 44, 8, 240
MAX_CURVES, WEAKEST = 5, 3
MAX_BINS, BIN_SAMPLES = 10, 20
GRID = np.linspace(0, 1, SIDE + 1)


class Scores(NamedTuple):
    """One curve: the mean over the columns of (samples, columns) arrays."""

    name: str
    is_true: Any
    values: Any


def _place(x: Any, y: Any) -> list[tuple[float, float]]:
    across, down = LEFT + SIDE * np.asarray(x), TOP + SIDE * (1 - np.asarray(y))
    return list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))


def _curves_to_draw(run: dict[str, Any], test: dict[str, Any]) -> list[Scores]:
    classes, ours = run["classes"], run["probabilities"]
    is_true = run["targets"][:, None] == np.arange(len(classes))
    aucs = {classes.index(k): x["auc"] for k, x in test["per_class"].items() if "auc" in x}

    def scores(name: str, columns: Sequence[int], values: Any = ours) -> Scores:
        return Scores(name, is_true[:, columns], values[:, columns])

    if test["positive"] is not None:
        positive = [classes.index(test["positive"])]
        logistic = scores("logistic regression", positive, run["logistic_probabilities"])
        return [scores("the model", positive), logistic]
    if len(aucs) <= MAX_CURVES:
        return [scores(classes[number], [number]) for number in aucs]
    weakest = sorted(aucs, key=aucs.__getitem__)[:WEAKEST]
    return [scores("mean of the classes", list(aucs)), *(scores(classes[n], [n]) for n in weakest)]


def _roc(is_true: Any, values: Any) -> Any:
    from sklearn.metrics import roc_curve

    false_rates, true_rates, _ = roc_curve(is_true, values)
    return np.interp(GRID, false_rates, true_rates)


def _precision(is_true: Any, values: Any) -> Any:
    from sklearn.metrics import precision_recall_curve

    precisions, recalls, _ = precision_recall_curve(is_true, values)
    return precisions[-2::-1][np.searchsorted(recalls[-2::-1], GRID.clip(1e-9))]


def ranking_charts(run: dict[str, Any], test: dict[str, Any]) -> list[dict[str, Any]]:
    """The ROC and the precision-recall chart. A dashed line shows what chance would give."""
    if test["auc"] is None:
        return []
    curves, roc_lines, precision_lines = _curves_to_draw(run, test), [], []
    for number, (name, is_true, values) in enumerate(curves):
        line = {"name": name, "colour": colour(number)}
        rates, precisions = (
            np.mean(list(map(f, is_true.T, values.T, strict=True)), 0) for f in (_roc, _precision)
        )
        roc_lines.append(line | {"points": _place([0, *GRID], [0, *rates])})
        precision_lines.append(line | {"points": _place(GRID, precisions)})
    prevalence = _place([0, 1], [curves[0].is_true.mean()] * 2) if test["positive"] else []
    return [
        {
            "title": "ROC curve",
            "axes": ("1 - specificity", "sensitivity"),
            "lines": roc_lines,
            "guide": _place([0, 1], [0, 1]),
        },
        {
            "title": "Precision and recall",
            "axes": ("recall", "precision"),
            "lines": precision_lines,
            "guide": prevalence,
        },
    ]


def calibration_chart(run: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    """Samples in equally full bins, each with its 95% interval."""
    probabilities, targets = run["probabilities"], run["targets"]
    if test["positive"] is None:
        stated, happened = probabilities.max(1), probabilities.argmax(1) == targets
        axes = "confidence", "share that was right"
    else:
        positive = run["classes"].index(test["positive"])
        stated, happened = probabilities[:, positive], targets == positive
        axes = "probability of the positive class", "share that was positive"
    bins, dots = int(np.clip(len(stated) // BIN_SAMPLES, 1, MAX_BINS)), []
    shuffled = np.random.default_rng(0).permutation(len(stated))  # ties must not sort by class
    for part in np.array_split(shuffled[np.argsort(stated[shuffled], kind="stable")], bins):
        heights = [happened[part].mean(), *share_interval(happened[part], run["groups"][part])]
        dots.append(_place([stated[part].mean()] * 3, heights))
    return {"title": "Calibration", "axes": axes, "dots": dots, "guide": _place([0, 1], [0, 1])}
