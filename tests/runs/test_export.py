"""A traced model must not keep its example's batch size, whatever parts it has."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import viewfuse as vf
from viewfuse.runs.export import export_onnx


@pytest.mark.parametrize("views", [["a"], ["a", "b", "note", "seen", "motion"]])
@pytest.mark.parametrize("learner", ["stack", "fusion", "every expert"])
def test_a_table_model_takes_any_batch(tmp_path, monkeypatch, views, learner):
    if "note" not in views:  # a vocabulary is never wide enough to be hashed
        monkeypatch.setattr("viewfuse.models.stack.embedding.MAX_POINT_WIDTH", 4)
    monkeypatch.setattr("viewfuse.models.stack.panel.MAX_JOINT_WIDTH", 6)
    monkeypatch.setattr("viewfuse.models.stack.embedding.MAX_DIRECTIONS", 2)
    rng = np.random.default_rng(0)
    data = {
        "a": rng.normal(size=(400, 9)),
        "b": pd.DataFrame({"x": 2e7 + rng.random(400), "site": rng.choice(["n", "s"], 400)}),
        "note": [f"seen on day {n % 9} by doctor number {n}" for n in range(400)],
        "seen": pd.Series(pd.date_range("2020", periods=400)),
        "motion": rng.normal(size=(400, 2, 40)),
    }
    data, y = {name: data[name] for name in views}, (data["a"][:, :2] > 0.3).sum(1) == 1
    settings = {"model.learner": learner}
    if learner != "stack":
        settings |= {"train.steps": 5}
    if learner == "every expert":
        settings |= {
            "model.learner": "stack",
            "stack.experts": ["kernel", "linear", "trees", "network"],
        }
    vf.MultiViewClassifier(0, settings=settings).fit(data, y).save(tmp_path / "run")
    run = vf.load(tmp_path / "run", "cpu")
    assert learner == "fusion" or run.learner.trees
    export_onnx(run, tmp_path / "m.onnx")
    session, dataset = onnxruntime.InferenceSession(tmp_path / "m.onnx"), run.read(data)
    for count in (1, 5, 400):
        part = dataset.take(np.arange(count))
        found = session.run(None, run.inputs(part))[0]
        np.testing.assert_allclose(found, run.predict_proba(part), atol=1e-4)
