"""A study's runs as tables, and those as Markdown, CSV, JSON and HTML."""

from pathlib import Path
from typing import Any

import numpy as np

from viewfuse import storage
from viewfuse.evaluation.statistics import paired_difference
from viewfuse.ownership import remember, set_aside_if_changed
from viewfuse.report.pages import study_page
from viewfuse.report.text import csv_writer, markdown_table, plain_markdown
from viewfuse.studies.measures import MEASURES
from viewfuse.studies.study import Study

RESULTS = "results.json"
Runs = list[list[dict[str, Any]]]
"""An arm's results by seed, then by fold. One that diverged is empty, and one that ended at
chance has `at_chance` in place of its measures."""


def _per_sample(runs: Runs, measure: str) -> dict[int, Any]:
    return {
        seed: np.concatenate([fold["measures"][measure] for fold in folds])
        for seed, folds in enumerate(runs)
        if all(measure in fold.get("measures", ()) for fold in folds)
    }


def _row(study: Study, runs: dict[str, Runs], index: int, measure: str) -> dict[str, Any]:
    arm, number = study.arms[index], study.measures.index(measure)
    against = arm.against or study.arms[0].name
    values, baseline = _per_sample(runs[arm.name], measure), _per_sample(runs[against], measure)
    means = [float(samples.mean()) for samples in values.values()]
    row: dict[str, Any] = {
        "measure": measure,
        "arm": arm.name,
        "mean": float(np.mean(means)) if means else None,
        "sd": float(np.std(means, ddof=1)) if len(means) > 1 else None,
        "seeds": len(means),
        "diverged": sum(not all(folds) for folds in runs[arm.name]),
        "at_chance": sum(any("at_chance" in run for run in folds) for folds in runs[arm.name]),
        "paper": arm.paper[number] if number < len(arm.paper) else "",
    } | dict.fromkeys(["against", "difference", "low", "high", "verdict"])
    if against != arm.name and (paired := [seed for seed in values if seed in baseline]):
        gains = [values[seed] - baseline[seed] for seed in paired]
        groups = [group for fold in runs[against][paired[0]] for group in fold["groups"]]
        if study.official_trials or len(groups) != len(gains[0]):
            difference = paired_difference([[gain.mean()] for gain in gains])
        else:
            difference = paired_difference(gains, groups)
        row |= {"against": against, "verdict": difference.verdict(MEASURES[measure].better)}
        row |= {"difference": difference.mean, "low": difference.low, "high": difference.high}
    return row | {"per_seed": means}


def summarize(
    study: Study,
    runs: dict[str, Runs],
    chosen: dict[str, str],
    tuning: dict[str, list[dict[str, Any]]],
    classes: list[str],
) -> dict[str, Any]:
    rows = [_row(study, runs, p, m) for m in study.measures for p in range(len(study.arms))]
    arms = [
        {"name": arm.name, "point": arm.point}
        | {"chosen": chosen[arm.name], "tuning": tuning[arm.name]}
        | {key: runs[arm.name][0][0].get(key) for key in ("curve", "details")}
        for arm in study.arms
    ]
    return {
        "title": study.title,
        "notes": study.notes,
        "classes": classes,
        "rows": [row for row in rows if row["seeds"] or row["diverged"] or row["at_chance"]],
        "arms": arms,
    }


def _cells(row: dict[str, Any], first: str, chosen: str) -> dict[str, str]:
    ours = "" if row["mean"] is None else f"{row['mean']:.2f}"
    ours += "" if row["sd"] is None else f" ({row['sd']:.2f})"
    ours += f" {row['diverged']} diverged" if row["diverged"] else ""
    ours += f" {row['at_chance']} at chance" if row["at_chance"] else ""
    difference = "" if row["against"] is None else f"{row['difference']:+.2f}"
    difference += "" if row["low"] is None else f" [{row['low']:+.2f}, {row['high']:+.2f}]"
    difference += "" if row["against"] in (None, first) else f" from {row['against']}"
    return {
        "Arm": row["arm"],
        "Mean (sd)": ours.strip(),
        "Paper": row["paper"],
        f"Difference from {first} [95%]": difference,
        "Verdict": row["verdict"] or "",
        "Chosen on validation": chosen,
    }


def tables(results: dict[str, Any]) -> dict[str, list[list[str]]]:
    """Per measure, a header and a row for each arm. Empty columns are left out."""
    first, found = results["arms"][0]["name"], dict[str, list[dict[str, str]]]()
    chosen = {arm["name"]: arm["chosen"] for arm in results["arms"]}
    for row in results["rows"]:
        cells = _cells(row, first, chosen.pop(row["arm"], ""))
        found.setdefault(MEASURES[row["measure"]].title, []).append(cells)
    return {
        title: [header, *([row[key] for key in header] for row in rows)]
        for title, rows in found.items()
        for header in [[key for key in rows[0] if any(row[key] for row in rows)]]
    }


def write_results(out: Path, results: dict[str, Any]) -> None:
    shown = tables(results)
    paths = [out / name for name in ("results.md", "results.csv", "report.html", RESULTS)]
    for path in paths:
        set_aside_if_changed(path)
    parts = [f"# {plain_markdown(results['title'])}", *map(plain_markdown, results["notes"])]
    for title, table in shown.items():
        parts += [f"## {title}", markdown_table(table)]
    storage.write(out / "results.md", "\n\n".join(parts) + "\n")
    with csv_writer(out / "results.csv") as write:
        columns = [key for key in next(iter(results["rows"]), {}) if key != "per_seed"]
        write([columns, *([row[key] for key in columns] for row in results["rows"])])
    storage.write(out / "report.html", study_page(results, shown))
    arms = [{key: arm[key] for key in arm if key != "details"} for arm in results["arms"]]
    storage.write(out / RESULTS, storage.json_bytes(results | {"arms": arms}))
    for path in paths:
        remember(path)
