"""What the default learner promises. Each test also shows that its data could tell."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import samples
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

import viewfuse as vf
from viewfuse.evaluation.metrics import calibration_error
from viewfuse.runs.export import export_onnx

NO_TREES = {"stack.experts": ["kernel", "linear"]}


def fit(views, labels, settings=None, **more):
    return vf.MultiViewClassifier(0, settings=settings).fit(views, labels, **more)


def steps_and_products(rows, seed=0):
    x = np.random.default_rng(seed).standard_t(2, (rows, 30))
    return [x[:, :4], x[:, 4:]], ((x[:, 0] > 0.8) ^ (x[:, 12] > -0.6)).astype(int)


def test_a_wide_view_of_noise_is_not_trusted_for_having_been_memorised():
    rng, ((signal, _), labels) = np.random.default_rng(0), samples.blobs(1200, apart=1.0)
    views = [signal, rng.normal(size=(1200, 400))]
    train, test = [x[:200] for x in views], [x[200:] for x in views]
    alone = fit(train[:1], labels[:200]).score(test[:1], labels[200:])
    assert fit(train, labels[:200]).score(test, labels[200:]) > alone - 0.03
    joined = LogisticRegression().fit(np.hstack(train), labels[:200])
    assert joined.score(np.hstack(test), labels[200:]) < alone - 0.06


def test_a_few_columns_are_found_among_thousands():
    rng = np.random.default_rng(0)
    labels, x = rng.integers(2, size=700), rng.normal(size=(700, 2000))
    x[:, :5] += 1.2 * labels[:, None]
    default, kernel_only = (
        fit([x[:200]], labels[:200], settings).score([x[200:]], labels[200:])
        for settings in ({}, {"stack.experts": ["kernel"]})
    )
    assert default > 0.87 and kernel_only < 0.8


def test_trees_join_for_thresholds_and_interactions():
    default, without = (
        fit(*steps_and_products(1000), settings).score(*steps_and_products(1000, seed=1))
        for settings in ({}, NO_TREES)
    )
    assert default > 0.95 and without < 0.85


@pytest.mark.parametrize("spoiled", ["missing", "noisy", "spikes"])
def test_the_other_view_takes_over_from_a_corrupted_one(spoiled):
    rng, labels = np.random.default_rng(0), np.arange(1800) % 3
    clear, faint = (np.eye(3, 8)[labels] * gap + rng.normal(size=(1800, 8)) for gap in (10, 4))
    change = {
        "missing": np.nan,
        "noisy": 3 * rng.normal(size=(1200, 8)),
        "spikes": 8 * (rng.random((1200, 8)) < 0.3),
    }[spoiled]
    test = [clear[600:] + clear.std(0) * change, faint[600:]]
    assert fit([clear[:600], faint[:600]], labels[:600]).score(test, labels[600:]) > 0.96
    plain = LogisticRegression().fit(np.hstack([clear, faint])[:600], labels[:600])
    assert spoiled == "missing" or plain.score(np.hstack(test), labels[600:]) < 0.96


def test_a_signal_that_lies_between_views_survives_the_gate():
    rng = np.random.default_rng(0)
    before, change = 10 * rng.normal(size=(1500, 1)), rng.normal(size=(1500, 1))
    views, labels = [before, before + change], change[:, 0] > 0
    model = fit([x[:500] for x in views], labels[:500])
    assert model.score([x[500:] for x in views], labels[500:]) > 0.95


def test_centring_does_not_leak_a_held_out_groups_label():
    accuracies, groups = [], np.arange(100) // 10
    for rng in map(np.random.default_rng, range(5)):
        x = rng.normal(size=(10, 30))[groups] + 0.1 * rng.normal(size=(100, 30))
        model = fit([x], groups % 2, groups=groups)
        accuracies.append(model.run_.metrics["experts"][0]["accuracy"])
    assert np.mean(accuracies) < 0.7


def test_a_class_of_one_row_keeps_about_its_prevalence():
    rng, labels = np.random.default_rng(0), np.r_[2, np.arange(199) % 2]
    model = fit([rng.normal(size=(200, 5))], labels)
    assert 0.001 < model.predict_proba([rng.normal(size=(500, 5))])[:, 2].mean() < 0.02


def test_a_tight_budget_leaves_out_the_network_and_the_trees():
    run = fit(*steps_and_products(1000), {"budget": 0.001}).run_
    assert run.record["settings"]["stack"]["experts"] == ["kernel", "linear"]


def test_rows_are_held_out_by_group():
    """One view only identifies the group, which on rows held out singly gives the label away."""
    rng, groups = np.random.default_rng(0), np.arange(600) // 6
    labels = rng.integers(2, size=100)[groups]
    signal = rng.normal(size=(600, 3)) + labels[:, None]
    identity = rng.normal(size=(100, 20))[groups] + 0.6 * rng.normal(size=(600, 20))
    grouped, ungrouped = (
        fit([signal, identity], labels, groups=given).run_.metrics["experts"][1]["accuracy"]
        for given in (groups, None)
    )
    assert grouped < 0.65 and ungrouped > 0.8


@pytest.mark.parametrize("learner", ["stack", "fusion"])
def test_probabilities_follow_a_rare_class_prevalence(learner):
    rng = np.random.default_rng(0)
    labels = (np.arange(22_000) % 20 == 0).astype(int)
    views = [rng.normal(size=(22_000, 4)) + 0.6 * labels[:, None] for _ in range(2)]
    model = fit([x[:2000] for x in views], labels[:2000], {"model.learner": learner})
    rare = torch.tensor(model.predict_proba([x[2000:] for x in views])[:, 1])
    assert rare.mean() == pytest.approx(0.05, abs=0.012)
    assert calibration_error(rare, torch.tensor(labels[2000:])) < 0.02


@pytest.mark.parametrize("copies", [1, 8])
def test_no_stored_tensor_holds_a_training_row(tmp_path, copies):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(60, 100)).repeat(copies, 0), (np.arange(60) % 2).repeat(copies)
    x += 0.02 * rng.normal(size=x.shape)  # as replicates differ
    fit([x], labels).save(tmp_path / "run")
    model = vf.load(tmp_path / "run", "cpu").classifier
    raw = torch.tensor(x).float()
    embedded = model.head.panel.embedder([model.preprocessors[0](raw)])[0][0]
    rows = torch.cat([raw, embedded.columns, embedded.points])
    stored = [
        vectors
        for tensor in load_file(tmp_path / "run/weights.safetensors").values()
        if tensor.ndim == 2
        for vectors in (tensor, tensor.T)
        if vectors.shape[1] == 100
    ]
    unit = torch.nn.functional.normalize
    assert sum(map(len, stored)) > 30
    assert (unit(torch.cat(stored)) @ unit(rows).T).abs().max() < 0.8


def test_every_kind_of_expert_is_saved_and_exported(tmp_path):
    views, labels = steps_and_products(600)
    experts = {"stack.experts": ["kernel", "linear", "trees", "network"]}
    model = fit(views, labels, experts | samples.QUICK)
    assert list(model.run_.metrics["experts"][-1]["shares"]) == experts["stack.experts"]
    model.save(tmp_path / "run")
    run = vf.load(tmp_path / "run", "cpu")
    export_onnx(run, tmp_path / "model.onnx")
    views[1][::3] = np.nan
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    probabilities, features = session.run(None, run.inputs(views))
    np.testing.assert_allclose(probabilities, model.predict_proba(views), atol=1e-4)
    np.testing.assert_allclose(features, model.transform(views), atol=2e-3)


def test_a_callers_autocast_does_not_reach_the_experts():
    views, labels = samples.blobs(300, apart=0.7)
    run = fit(views, labels).run_
    run.classifier.float()
    with torch.autocast("cpu", torch.bfloat16):
        found = run.predict_proba(views)
    np.testing.assert_array_equal(found, run.predict_proba(views))


def test_many_rows_take_the_linear_path_and_add_the_network(monkeypatch):
    for module in ("kernel", "held_out", "plan"):
        monkeypatch.setattr(f"viewfuse.learners.stack.{module}.MAX_EXACT_ROWS", 200)
    monkeypatch.setattr("viewfuse.learners.stack.experts.KEPT_CELLS", 0)
    views, labels = samples.blobs(900)
    model = fit([x[:600] for x in views], labels[:600], samples.QUICK)
    assert model.run_.learner.network is not None
    assert model.score([x[600:] for x in views], labels[600:]) > 0.95


@pytest.mark.parametrize(
    ("settings", "learner"),
    [
        ({}, "stack"),
        ({"train.class_balance": 0.5}, "stack"),
        ({"model.name": "stack", "train.steps": 2}, "stack"),
        ({"model.name": "fusion", "train.steps": 2}, "fusion"),
        ({"train.epochs": 1}, "fusion"),
    ],
)
def test_a_setting_of_the_network_asks_for_it(settings, learner):
    assert fit(*samples.blobs(), settings).run_.learner.name == learner


def test_views_trained_from_pixels_are_combined_on_held_out_answers(tmp_path):
    settings = samples.QUICK | {"model.name": "cnn", "images.size": 8}
    run = vf.train(samples.manifest(tmp_path / "data", 90), tmp_path / "run", settings)
    assert [block["view"] for block in run.metrics["experts"]] == [*run.views, None]
    assert run.metrics["test"]["accuracy"] > 0.9
    assert "The stack's experts" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("seed", range(12))
def test_awkward_small_tables_give_finite_probabilities(seed):
    rng = np.random.default_rng(seed)
    rows, classes = int(rng.choice([4, 7, 15, 60])), int(rng.integers(2, 5))
    labels = np.r_[np.arange(classes), rng.integers(2, size=rows - classes)]
    gaps = np.where(rng.random((rows, 1)) < 0.6, np.nan, rng.normal(size=(rows, 2)))
    gaps[0] = 1
    views = [
        rng.lognormal(0, 4, (rows, int(rng.choice([1, 3, 300])))),
        pd.DataFrame({"constant": 1.0, "kind": rng.choice(list("abc"), rows)}),
        gaps,
    ]
    probabilities = fit(views, labels).predict_proba(views)
    assert probabilities.shape == (rows, classes)
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_robustness_is_measured_on_a_bounded_number_of_views(tmp_path, monkeypatch):
    monkeypatch.setattr("viewfuse.inference.view_parts.MAX_VIEWS", 3)
    views, labels = samples.blobs(widths=[2] * 6)
    np.savez(tmp_path / "data.npz", y=labels, **dict(zip("abcdef", views, strict=True)))
    run = vf.train(tmp_path / "data.npz", tmp_path / "run")
    assert list(run.metrics["robustness"]["alone"]) == list("ace")
    assert "Of the 6 views, 3 evenly spaced" in (tmp_path / "run/report.html").read_text()
    assert run.contributions(views).shape == (90, 6)
