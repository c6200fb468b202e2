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
        (lambda root: samples.npz(root, 301), {}),
        (
            lambda root: samples.rgbd(root, 77),
            {
                "train.steps": 50,
                "model.name": "cnn",
                "model.learner": "stack",
                "train.batch_size": 15,
            },
        ),
    ],
)
def test_two_processes_train_and_evaluate_like_one(tmp_path, make, settings):
    (tmp_path / "data").mkdir()
    data, out = make(tmp_path / "data"), tmp_path / "two"
    sets = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    printed = torchrun("-m", "viewfuse", "train", data, "--out", out, *sets)
    assert printed.count("The model is right") == 1
    one, two = vf.train(data, tmp_path / "one", settings, device="cpu"), vf.load(out, "cpu")
    assert two.metrics["test"]["samples"] == one.metrics["test"]["samples"]
    assert two.metrics["test"]["accuracy"] == pytest.approx(
        one.metrics["test"]["accuracy"], abs=0.02
    )
    assert json.loads(torchrun("-m", "viewfuse", "evaluate", out, data, "--json")) == two.evaluate(
        data
    )


@pytest.mark.slow
def test_two_processes_run_a_recipe_and_one_finds_it_finished(tmp_path, cli):
    data = samples.cifar(tmp_path / "data")
    command = ["reproduce", "minmax-figure2", "--data", data, "--out", tmp_path / "out"]
    command += ["--arm=Min-Max", "--reduce=epochs=2", "--device=cpu"]
    printed = torchrun("-m", "viewfuse", *command)
    assert printed.count("Report:") == 1
    written = (tmp_path / "out/results.csv").read_text()
    assert "% right" not in "".join(cli(*command)[1:])
    assert (tmp_path / "out/results.csv").read_text() == written
