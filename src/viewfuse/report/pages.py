"""A run's and a study's report, each one HTML file with no script and no outside reference."""

import math
from collections.abc import Sequence
from typing import Any

import jinja2
import pandas as pd

from viewfuse.report import charts, curves
from viewfuse.report.verdict import points
from viewfuse.views import View

SHOWN_FEATURES, SHOWN_CONFUSIONS = 20, 10


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("viewfuse.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}"
    environment.filters["points"] = points
    environment.filters["count"] = "{:,}".format
    return environment.get_template(template).render(**values)


def _curve_charts(by_stage: dict[str, list[dict[str, float]]]) -> dict[str, Any]:
    def chart(key: str, factor: float) -> dict[str, Any]:
        series = {
            name: [(point["epoch"], factor * point[key]) for point in curve if key in point]
            for name, curve in by_stage.items()
        }
        return charts.line_chart(dict(series), "epoch")

    return {
        "Training loss": chart("loss", 1),
        "Validation accuracy, %": chart("validation_accuracy", 100),
    }


def leading_features(table: pd.DataFrame, views: Sequence[View]) -> list[dict[Any, Any]]:
    """Those with names, and more importance than chance explains."""
    named = [view.name for view in views if view.feature_titles()]
    is_clear = (table["importance"] > max(table["importance"].max() / 100, 0)) & ~(
        table["low"] <= 0
    )
    return table[table["view"].isin(named) & is_clear].head(SHOWN_FEATURES).to_dict("records")


def _corruption_legend(run: dict[str, Any]) -> dict[str, list[str]]:
    """What each corruption does to the kinds of view that this run has."""
    legend: dict[str, dict[str, None]] = {}
    for view in run["views"]:
        for name, meaning in view.corruptions.items():
            legend.setdefault(name, {})[meaning] = None
    return {name: list(meanings) for name, meanings in legend.items()}


def run_page(run: dict[str, Any]) -> str:
    metrics, parts = run["metrics"], {}
    if test := metrics["test"]:
        answers = run["targets"], run["probabilities"].argmax(1), run["classes"]
        parts = {
            "squares": [*curves.ranking_charts(run, test), curves.calibration_chart(run, test)],
            "confusion": charts.confusion(*answers),
            "confused_pairs": charts.commonest_confusions(*answers, SHOWN_CONFUSIONS),
            "features": leading_features(run["importance"], run["views"]),
            "has_named_features": any(view.feature_titles() for view in run["views"]),
            "legend": _corruption_legend(run),
        }
    learning = _curve_charts(metrics["curves"])
    return _render("run.html", run=run, metrics=metrics, curves=learning, **parts)


def study_page(study: dict[str, Any], tables: dict[str, list[list[str]]]) -> str:
    details = [
        arm
        | {
            "curves": _curve_charts({arm["name"]: arm["curve"] or []}),
            "map": arm["details"]
            and charts.feature_map(**arm["details"]["map"], classes=study["classes"]),
        }
        for arm in study["arms"]
    ]
    means = {row["arm"]: row["mean"] for row in reversed(study["rows"])}
    lines: dict[str, Any] = {}
    for arm in study["arms"]:
        if arm["point"] and means.get(arm["name"]) is not None:
            line, weight = arm["point"]
            lines.setdefault(line, []).append((math.log10(weight), means[arm["name"]]))
    sweep = charts.line_chart(lines, "log10 of the weight")
    return _render("study.html", study=study, tables=tables, details=details, sweep=sweep)
