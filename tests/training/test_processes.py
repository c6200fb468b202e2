import json

import pytest
import samples
from processes import torchrun

import viewfuse as vf


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda root: samples.npz(root, 1501), {"train.steps": 60, "train.batch_size": 65}),
        (
            lambda root: samples.rgbd(root, 77),
            {"train.steps": 50, "model.name": "cnn", "train.batch_size": 15},
        ),
    ],
)
def test_two_processes_train_and_evaluate_like_one(tmp_path, make, settings):
    (tmp_path / "data").mkdir()
    data, out = make(tmp_path / "data"), tmp_path / "two"
    sets = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    printed = torchrun("-m", "viewfuse", "train", data, "--out", out, *sets)
    assert printed.count("Test accuracy") == 1
    one, two = vf.train(data, tmp_path / "one", settings, device="cpu"), vf.load(out, "cpu")
    assert two.metrics["test"]["samples"] == one.metrics["test"]["samples"]
    assert two.metrics["test"]["accuracy"] == pytest.approx(
        one.metrics["test"]["accuracy"], abs=0.02
    )
    assert json.loads(torchrun("-m", "viewfuse", "evaluate", out, data, "--json")) == two.evaluate(
        data
    )
