"""Runs that earlier releases saved still open, with the same predictions.

Each formatN folder was written by a release of that format. Never regenerate one.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
from torch import nn

import viewfuse as vf
from viewfuse.runs.folder import FORMAT_VERSION, save

HERE = Path(__file__).parent
DATA = HERE / "format1/data"
SAVED = sorted(path.parent for path in HERE.glob("format*/*/run.json"))


def opened(folder):
    encoder = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return vf.load(folder, "cpu", {"rgb": encoder} if folder.name == "own_encoder" else None)


def every_kind():
    """Views for the run called stack, made with no randomness so that they never change."""
    numbers = np.arange(120)
    labels, x = numbers % 2, np.sin(np.outer(numbers**2, [1.1, 2.3, 3.7]))
    x[:, 0] = np.abs(x[:, 0]) * np.where(labels == (x[:, 1] > 0.3), 1, -1)
    views = {
        "table": x,
        "note": [f"a {['poor', 'fine'][n % 2 * (n % 3 > 0)]} fit of size {n}" for n in numbers],
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(37 * numbers + 5 * labels, unit="h"),
        "motion": np.sin(np.outer(1 + labels / 20 + x[:, 2] / 9, np.arange(12)))[:, None],
    }
    return views | {"seen": pd.Series(views["seen"])}, labels


def data_for(name):
    if name == "stack":
        return {view: values[:20] for view, values in every_kind()[0].items()}
    if name == "estimator":
        table = pd.read_csv(DATA / "table.csv")
        return {"gene": table.filter(like="gene").to_numpy(), "clinic": table[["lipid_0", "site"]]}
    return DATA / ("table.csv" if name == "tables" else "manifest.csv")


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_saved_run_predicts_as_it_did_and_can_be_saved_again(folder, tmp_path):
    expected = json.loads((folder.parent / "expected.json").read_text())[folder.name]
    run = opened(folder)
    np.testing.assert_allclose(run.predict_proba(data_for(folder.name)), expected, atol=2e-3)
    assert run.metrics == json.loads((folder / "metrics.json").read_text())
    save(run, tmp_path / folder.name)
    again = opened(tmp_path / folder.name)
    np.testing.assert_allclose(again.predict_proba(data_for(folder.name)), expected, atol=2e-3)


def test_every_format_has_saved_runs():
    versions = {json.loads((path / "run.json").read_text())["format_version"] for path in SAVED}
    assert versions == set(range(1, FORMAT_VERSION + 1))


def test_the_recorded_settings_play_no_part_in_loading(tmp_path):
    folder = shutil.copytree(HERE / "format2/tables", tmp_path / "tables")
    description = json.loads((folder / "run.json").read_text())
    description["record"]["settings"] = {"a setting": "that was removed since"}
    (folder / "run.json").write_text(json.dumps(description))
    found, expected = (opened(path) for path in (folder, HERE / "format2/tables"))
    table = data_for("tables")
    np.testing.assert_array_equal(found.predict_proba(table), expected.predict_proba(table))


def test_a_finished_run_of_format_1_is_not_trained_again(tmp_path):
    folder = shutil.copytree(HERE / "format1/lenet", tmp_path / "lenet")
    settings = json.loads((folder / "run.json").read_text())["request"]["settings"]
    del settings["data"]["encoding"]  # it was the default then, and no user would repeat it
    before = (folder / "weights.safetensors").read_bytes()
    vf.train(DATA / "manifest.csv", folder, settings, resume=True)
    assert (folder / "weights.safetensors").read_bytes() == before


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    samples.write(tmp_path / "run.json", json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(vf.InputError, match="upgrade"):
        vf.load(tmp_path)
