"""Each kind of data, from files through train, evaluate, predict and export."""

import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import samples
import timm
import torch
from safetensors.torch import save_file
from torch import nn

import viewfuse as vf
from viewfuse.runs.export import export_onnx

SMALL = ["--set", "images.size=16", "--set", "mesh.views=3", "--set", "model.width=32"]
SCRATCH = ["--model", "cnn", "--set", "train.steps=60", *SMALL]
STACK = ["--set", "model.learner=stack"]
QUICK = {"model.learner": "stack", "train.steps": 40, "model.width": 32}
KINDS = {
    "arrays": (samples.npz, ["--set", "train.steps=60"]),
    "tables": (samples.table_folder, []),
    "photos": (samples.photos, SCRATCH),
    "rgbd": (samples.rgbd, SCRATCH),
    "manifest": (samples.manifest, [*SCRATCH, *STACK]),
    "everything": (samples.everything, [*SCRATCH, *STACK]),
    "rings": (samples.rings, SCRATCH),
    "meshes": (samples.meshes, SCRATCH),
    "lenet": (samples.cifar, ["--model", "lenet", "--epochs", 40]),
}


def folder(root):
    (root / "data").mkdir()
    return root / "data"


def assert_onnx_agrees(run, data, path):
    session, dataset = onnxruntime.InferenceSession(path), run.read(data)
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == run.classifier.classes
    )
    for rows in (np.arange(1), np.arange(7)):
        inputs = run.inputs(dataset.take(rows))
        expected = run.predict_proba(dataset.take(rows))
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-4)
    if all(view.has_slots for view in run.classifier.views):  # any number of them will do
        fewer = {name: batch[:, :1] for name, batch in inputs.items()}
        expected = run.classifier(*map(torch.from_numpy, fewer.values()))[0].detach()
        np.testing.assert_allclose(session.run(None, fewer)[0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_whole_job(tmp_path, cli, kind):
    make, options = KINDS[kind]
    data = make(folder(tmp_path))
    assert "3 classes" in cli("inspect", data).out
    cli("train", data, "--out", "first", *options)
    run = shutil.move(tmp_path / "first", tmp_path / "moved")
    test = json.loads((run / "metrics.json").read_text())["test"]
    assert test["accuracy"] > 0.8
    evaluated = json.loads(cli("evaluate", run, data, "--json").out)
    assert evaluated["accuracy"] > 0.8
    assert kind not in ("meshes", "lenet") or evaluated == test | {"unknown_classes": []}
    cli("predict", run, data, "--out", "p.csv", "--probabilities", "--contributions")
    table, loaded = pd.read_csv(tmp_path / "p.csv"), vf.load(run)
    assert list(table)[:4] == ["id", "label", "confidence", "p_ant"]
    np.testing.assert_allclose(table.filter(like="p_"), loaded.predict_proba(data), atol=1e-5)
    np.testing.assert_allclose(table.filter(like="share_").sum(axis=1), 1, atol=1e-4)
    assert list(table["label"]) == list(loaded.predict(data))
    if kind in ("arrays", "tables", "rgbd", "everything", "rings"):
        cli("export", run, "--out", "m.onnx")
        assert_onnx_agrees(loaded, data, tmp_path / "m.onnx")


@pytest.mark.parametrize("learner", ["stack", "fusion"])
def test_any_kind_of_view_may_be_missing(tmp_path, learner):
    data = samples.everything(folder(tmp_path))
    settings = QUICK | {"model.name": "cnn", "images.size": 8, "model.learner": learner}
    run, table = vf.train(data, tmp_path / "run", settings), pd.read_csv(data)
    for title in table.columns.drop("label"):
        table.assign(**{title: None}).to_csv(data, index=False)
        emptied = run.predict_proba(data)
        assert (run.classes[emptied.argmax(1)] == table["label"]).mean() > 0.85
        table.drop(columns=title).to_csv(data, index=False)
        np.testing.assert_allclose(run.predict_proba(data), emptied, atol=1e-5)


@pytest.mark.pretrained
@pytest.mark.parametrize("make", [samples.photos, samples.meshes])
def test_a_frozen_backbone(tmp_path, make):
    data = make(folder(tmp_path), 18)
    settings = {"images.backbone_size": 56, "mesh.views": 2, "model.finetune": False}
    settings["model.name"] = "vit_small_patch14_dinov2.lvd142m"
    assert vf.train(data, tmp_path / "run", QUICK | settings).evaluate(data)["accuracy"] > 0.8
    export_onnx(run := vf.load(tmp_path / "run"), tmp_path / "m.onnx")
    assert_onnx_agrees(run, data, tmp_path / "m.onnx")


@pytest.mark.parametrize("finetune", [False, True])
def test_a_timm_backbone_from_a_local_file(tmp_path, finetune):
    save_file(weights := timm.create_model("resnet10t").state_dict(), tmp_path / "w.safetensors")
    model = {"name": "resnet10t", "weights": str(tmp_path / "w.safetensors"), "finetune": finetune}
    settings = {"model": model, "images.size": 32, "train.steps": 4}
    data = samples.photos(tmp_path / "data", 12)
    expected = vf.train(data, tmp_path / "run", settings).predict_proba(data)
    (tmp_path / "w.safetensors").unlink()
    run = vf.load(tmp_path / "run")
    np.testing.assert_allclose(run.predict_proba(data), expected, atol=1e-5)
    first = next(
        t for name, t in run.classifier.state_dict().items() if name.endswith("net.conv1.0.weight")
    )
    assert torch.equal(first.cpu(), weights["conv1.0.weight"]) != finetune
    torch.testing.assert_close(first.cpu(), weights["conv1.0.weight"], atol=0.01, rtol=0)


def test_predicting_from_one_file_one_view_or_part_of_a_ring(tmp_path):
    settings = QUICK | {"model.name": "cnn", "train.steps": 80}
    pairs, rings = samples.rgbd(tmp_path / "rgbd"), samples.rings(tmp_path / "rings")
    run = vf.train(pairs, tmp_path / "a", settings)
    assert list(run.predict(pairs / "bee/1_rgb.png")) == ["bee"]
    assert list(run.predict(pairs / "cat/2_depth.png")) == ["cat"]
    rng = np.random.default_rng(5)
    given = {"rgb": [samples.photo(rng, 0), None], "depth": [None, samples.depth_map(rng, 1)]}
    assert list(run.predict(given)) == ["ant", "bee"]
    run = vf.train(rings, tmp_path / "b", settings)
    assert list(run.predict(rings / "cat/thing2_v3.png")) == ["cat"]
    assert run.transform([sorted(rings.glob("ant/thing0_*"))[:3]]).shape == (1, 32)


def test_new_tables_are_matched_by_name_and_may_lack_a_view(tmp_path, cli):
    data = samples.table_folder(tmp_path / "data")
    run = vf.train(data, tmp_path / "run", QUICK)
    gene = pd.read_csv(data / "gene.csv")
    gene[gene.columns[::-1]].rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False)
    cli("predict", "run", "new.csv", "--out", "p.csv")
    table = pd.read_csv(tmp_path / "p.csv")
    assert set(table["missing_views"]) == {"lipid"}
    np.testing.assert_allclose(
        table["confidence"], run.predict_proba({"gene": gene}).max(1), atol=1e-5
    )
    gene.drop(columns="g1").to_csv(tmp_path / "new.csv", index=False)
    cli("predict", "run", "new.csv", "--out", "p.csv", error="g1")


def test_a_missing_view_never_borrows_columns_of_the_same_name(tmp_path):
    views, labels = samples.blobs(60, (3, 3))
    left, right = (pd.DataFrame(view, columns=list("abc")) for view in views)
    run = vf.MultiViewClassifier(0, epochs=10).fit({"left": left, "right": right}, labels).run_
    expected = run.predict_proba({"left": views[0]})
    left.to_csv(tmp_path / "left.csv", index=False)
    for data in ({"left": left, "right": None}, tmp_path / "left.csv"):
        np.testing.assert_allclose(run.predict_proba(data), expected, atol=1e-6)
    with pytest.raises(vf.InputError, match="left or right"):
        run.predict((tmp_path / "left.csv").rename(tmp_path / "new.csv"))


def test_test_rows_play_no_part_in_training(tmp_path):
    (a, b), labels = samples.blobs(120)
    split = np.where(np.arange(120) < 90, "train", "test")
    weights = []
    for name, changed in (("one", 0), ("two", 1)):
        np.savez(tmp_path / "d.npz", a=a, b=b, y=labels, split=split)
        weights.append(vf.train(tmp_path / "d.npz", tmp_path / name, QUICK).classifier.state_dict())
        a[90:], labels[90:] = 100 + changed, labels[90:][::-1]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_folds_test_every_sample_but_the_own_test_split(tmp_path):
    data = samples.npz(tmp_path, split=["train"] * 81 + ["test"] * 9)
    metrics = vf.train(data, tmp_path / "run", QUICK | {"folds": 3}).metrics
    assert metrics["test"]["samples"] == 81 and len(metrics["folds"]) == 3
    assert metrics["test"]["accuracy"] > 0.8


def test_a_budget_becomes_a_saved_plan(tmp_path):
    run = vf.train(
        samples.npz(tmp_path), tmp_path / "run", {"budget": 1e-6, "model.name": "fusion"}
    )
    assert vf.load(tmp_path / "run").record == run.record
    assert run.record["settings"]["train"]["steps"] == 20


def test_the_users_own_encoder(tmp_path):
    own = {"image": nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())}
    before, data = own["image"][0].weight.clone(), samples.photos(tmp_path / "data")
    run = vf.train(data, tmp_path / "run", QUICK, encoders=own)
    assert torch.equal(before, own["image"][0].weight) and run.metrics["test"]["accuracy"] > 0.8
    with pytest.raises(vf.InputError, match="encoders"):
        vf.load(tmp_path / "run")
    loaded = vf.load(tmp_path / "run", encoders=own)
    np.testing.assert_allclose(loaded.predict_proba(data), run.predict_proba(data), atol=1e-6)


def test_a_tracker_gets_the_figures(tmp_path, cli):
    cli("train", samples.npz(tmp_path), "--out", "run", "--epochs", 5, "--tracker", "tensorboard")
    assert b"model/loss" in next((tmp_path / "run/logs").rglob("events.*")).read_bytes()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("learner", ["stack", "fusion"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_from_a_gpu_predicts_on_a_cpu(tmp_path, cli, kind, learner):
    make, options = KINDS[kind]
    data = make(folder(tmp_path))
    cli(
        "train",
        data,
        "--out",
        "run",
        "--device",
        "cuda",
        *options,
        f"--set=model.learner={learner}",
    )
    assert vf.load(tmp_path / "run", "cpu").evaluate(data)["accuracy"] > 0.8
