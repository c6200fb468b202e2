"""A run's and a study's report, each one HTML file with no script and no outside reference."""

import math
from typing import Any

import jinja2

from viewfuse.report import charts


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("viewfuse.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}"
    return environment.get_template(template).render(**values)


def _curve_charts(curves: dict[str, list[dict[str, float]]]) -> dict[str, Any]:
    def chart(key: str, factor: float) -> dict[str, Any]:
        series = {
            name: [(point["epoch"], factor * point[key]) for point in points if key in point]
            for name, points in curves.items()
        }
        return charts.line_chart(dict(series), "epoch")

    return {
        "Training loss": chart("loss", 1),
        "Validation accuracy, %": chart("validation_accuracy", 100),
    }


def run_page(run: dict[str, Any]) -> str:
    classes = run["classes"]
    return _render(
        "run.html",
        run=run,
        metrics=run["metrics"],
        curves=_curve_charts(run["metrics"]["curves"]),
        confusion=charts.confusion(run["targets"], run["predicted"], classes),
        map=charts.feature_map(**run["map"], classes=classes) if run["map"] else {},
    )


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
