"""The regularizers reach the loss that the trainer lowers."""

import json

import pytest
import samples

import viewfuse as vf

QUICK = {"train.steps": 60, "model.width": 16, "data.validation_share": 0}


def last_curve_point(tmp_path, name, options):
    out = tmp_path / f"run {options}".replace(":", "")
    vf.train(samples.npz(tmp_path), out, QUICK | {"regularizers": {name: options}})
    return json.loads((out / "metrics.json").read_text())["curves"]["final"][-1]


@pytest.mark.parametrize(
    ("name", "term"), [("corrreg", "fusion/CorrReg"), ("minmax", "classifier/MinMax")]
)
def test_training_lowers_each_penalty(tmp_path, name, term):
    """Were the penalty left out of the loss, lambda would only rescale the logged term."""
    faint, strong = 1e-9, {"corrreg": 0.1, "minmax": 1e-3}[name]
    untrained = last_curve_point(tmp_path, name, {"lam": faint})[term] / faint
    trained = last_curve_point(tmp_path, name, {"lam": strong})[term] / strong
    assert trained < untrained - 0.2 * abs(untrained)


@pytest.mark.parametrize("name", ["corrreg", "minmax"])
def test_each_default_form_changes_the_model(tmp_path, name):
    data = samples.npz(tmp_path)
    plain, regularized = (
        vf.train(data, tmp_path / title, QUICK | {"regularizers": chosen}).predict_proba(data)
        for title, chosen in (("plain", {}), ("regularized", {name: {}}))
    )
    assert abs(plain - regularized).max() > 1e-3
