"""Nothing of the user's is lost, and nothing damaged is trusted."""

import json

import numpy as np
import onnxruntime
import pytest
import samples
import timm
import torch
from safetensors.torch import save_file
from samples import QUICK, write

import viewfuse as vf
from viewfuse.runs.export import export_onnx
from viewfuse.studies import runner

FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]
FROZEN = {"model.name": "test_convnext", "model.finetune": False, "images.size": 32}


def test_predictions_replace_only_our_own_unchanged_file(tmp_path, cli):
    rows = [f"s{n},{'ab'[n % 2]},0.{n},{n % 7}.5" for n in range(30)]
    data = write(tmp_path / "data/t.csv", "\n".join(["id,label,confidence,x", *rows]))
    cli("train", "data", "--out", "run", *FLAGS)
    for source, out in [(data, data), ("data", data), (data, "run/run.json")]:
        cli("predict", "run", source, "--out", out, "--overwrite", error="inputs")
    for _ in range(2):
        cli("predict", "run", "data", "--out", "data/p.csv")
    reviewed = write(tmp_path / "reviewed.csv", (tmp_path / "data/p.csv").read_text() + "checked")
    cli("predict", "run", data, "--out", reviewed, error="--overwrite")
    assert reviewed.read_text().endswith("checked")
    cli("predict", "run", data, "--out", reviewed, "--overwrite")


def test_a_contact_sheet_replaces_no_sample(tmp_path, cli):
    photo = samples.photos(tmp_path / "data", 6) / "ant/img0.png"
    cli("inspect", "data", "--out", photo, "--overwrite", error="inputs")


def test_a_strangers_folder_is_no_run(tmp_path, cli):
    data, notes = samples.npz(tmp_path), write(tmp_path / "proj/progress/week1.md", "mine")
    write(tmp_path / "proj/run.json", json.dumps({"command": "make"}))
    cli("train", data, "--out", "proj", "--overwrite", error="holds other files")
    cli("train", data, "--out", "run", *FLAGS)
    plan = write(tmp_path / "run/progress/plan.json", "{}")
    cli("train", data, "--out", "run", "--overwrite", error="did not write")
    assert notes.exists() and plan.exists()


def test_a_study_inside_its_data_resumes_and_keeps_edits(tmp_path, cli):
    samples.table_folder(tmp_path / "data")
    command = ["compare", "data", "--out=data/cmp", "--arm=plain", "--seeds=1", *FLAGS]
    cli(*command)
    write(tmp_path / "data/cmp/results.md", "my summary")
    assert "right" not in cli(*command).err  # nothing is trained again
    assert [path.read_text() for path in tmp_path.glob("data/cmp/results-*.md")] == ["my summary"]


def backbone_weights(path, seed):
    torch.manual_seed(seed)
    save_file(timm.create_model("test_convnext").state_dict(), path)
    return str(path)


@pytest.mark.parametrize("kept", [0, 0.5], ids=["zeroed", "half zeroed"])
def test_a_damaged_feature_cache_is_rebuilt(tmp_path, kept):
    data = samples.photos(tmp_path / "data")
    settings = QUICK | FROZEN | {"model.weights": backbone_weights(tmp_path / "w.safetensors", 0)}
    first = vf.train(data, tmp_path / "first", settings)
    for path in (caches := list(tmp_path.glob("viewfuse-cache/*.sqlite"))):
        content = path.read_bytes()
        path.write_bytes(content[: int(kept * len(content))].ljust(len(content), b"\0"))
    second = vf.train(data, tmp_path / "second", settings)
    assert caches and second.metrics["test"] == first.metrics["test"]
    torch.testing.assert_close(second.classifier.state_dict(), first.classifier.state_dict())


def test_each_arm_of_a_sweep_over_weights_has_its_own_features(tmp_path, cli, monkeypatch):
    fits, real = [], runner.fit
    monkeypatch.setattr(runner, "fit", lambda *args: fits.append(real(*args)) or fits[-1])
    first, second = (backbone_weights(tmp_path / f"{n}.safetensors", n) for n in range(2))
    flags = [f"--set={key}={str(value).lower()}" for key, value in FROZEN.items()]
    flags += [f"--set=model.weights={first}", f"--sweep=model.weights={first},{second}"]
    cli("compare", samples.photos(tmp_path / "data"), "--out=out", "--seeds=1", *FLAGS, *flags)
    one, other = (fitted.loaders[0].load(fitted.rows[:2]) for fitted in fits[-2:])
    assert not torch.allclose(one, other)


def test_an_exported_view_may_have_any_name_and_a_large_offset(tmp_path):
    (a, b), labels = samples.blobs()
    views = {"temperature": a, "linear": b + 1e9, "features": a[:, :2] ** 2}
    np.savez(tmp_path / "d.npz", y=labels, **views)
    run = vf.train(tmp_path / "d.npz", tmp_path / "run", QUICK)
    export_onnx(run, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert run.inputs(views)["linear"].dtype == np.float64
    found = session.run(["probabilities"], run.inputs(views))[0]
    np.testing.assert_allclose(found, run.predict_proba(views), atol=1e-4)
