"""A new learner and a new kind of view each take one file and one line."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import samples
from toy_learner import NearestMean
from toy_view import MotifCounts, Sequence

import viewfuse as vf
from viewfuse.learners import LEARNERS
from viewfuse.views import KINDS


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    """Only the sequences tell the classes apart."""
    monkeypatch.setitem(LEARNERS, NearestMean.name, NearestMean)
    monkeypatch.setitem(KINDS, Sequence.kind, Sequence)
    rng, rows = np.random.default_rng(0), []
    for number in range(90):
        bases = rng.choice(list("ACGT"), 60, p=np.roll([0.55, 0.15, 0.15, 0.15], number % 3))
        samples.write(tmp_path / f"data/{number}.dna", "".join(bases))
        gene = f"{number}.dna" if number else None
        rows.append({"gene": gene, "age": rng.normal(), "label": samples.CLASSES[number % 3]})
    pd.DataFrame(rows).to_csv(tmp_path / "data/manifest.csv", index=False)
    return tmp_path / "data/manifest.csv"


@pytest.mark.parametrize("model", ["nearest-mean", "auto"])
def test_train_save_load_and_export(manifest, tmp_path, cli, model):
    assert "dna" in cli("inspect", manifest).out
    cli("train", manifest, "--out", "run", "--model", model, "--set", "train.steps=60")
    run = vf.load(tmp_path / "run")
    assert isinstance(run.learner, NearestMean) == (model == "nearest-mean")
    assert run.metrics["test"]["accuracy"] > 0.85 and run.evaluate(manifest)["accuracy"] > 0.85
    assert run.metrics["robustness"]["damaged"]["missing"]["gene"] < 0.65
    cli("export", "run", "--out", "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported = session.run(None, run.inputs(manifest))[0]
    np.testing.assert_allclose(exported, run.predict_proba(manifest), atol=1e-4)


def test_the_estimator_and_compare_reach_a_new_learner(manifest, tmp_path, cli):
    views, labels = samples.blobs()
    estimator = vf.MultiViewClassifier(settings={"model.name": "nearest-mean"}).fit(views, labels)
    assert isinstance(estimator.run_.learner, NearestMean) and estimator.score(views, labels) > 0.9
    cli("compare", manifest, "--out=out", "--model=nearest-mean", "--arm=default", "--seeds=1")
    rows = json.loads((tmp_path / "out/results.json").read_text())["rows"]
    assert rows[0]["mean"] > 85


class TestFeatureCache:
    @pytest.fixture
    def train(self, manifest, tmp_path, monkeypatch):
        """Trains anew, and gives the run and how many samples went through the frozen encoder."""
        counts, real = [], MotifCounts.forward
        monkeypatch.setattr(
            MotifCounts, "forward", lambda s, x: counts.append(len(x)) or real(s, x)
        )

        def train():
            counts.clear()
            settings = {"train.steps": 20, "model.width": 8, "data.test_share": 0}
            return vf.train(manifest, tmp_path / "run", settings, overwrite=True), sum(counts)

        return train

    def test_each_sample_is_encoded_once_across_steps_and_runs(self, train, manifest):
        (first, cold), (second, warm) = train(), train()
        assert 85 < cold - warm <= 90 and warm < 10  # a few samples only show the features' shape
        np.testing.assert_array_equal(first.predict_proba(manifest), second.predict_proba(manifest))

    def test_a_changed_file_or_encoder_is_encoded_again(self, train, manifest, monkeypatch):
        train()
        samples.write(manifest.with_name("1.dna"), "T" * 60)
        unchanged = train()[1]
        samples.write(manifest.with_name("1.dna"), "TA" * 30)
        assert train()[1] == unchanged
        assert train()[1] == unchanged - 1
        real = MotifCounts.__init__
        monkeypatch.setattr(
            MotifCounts, "__init__", lambda s: real(s) or s.layers[0].reset_parameters()
        )
        assert train()[1] > 90

    def test_a_cut_off_cache_is_completed(self, train, manifest, tmp_path):
        expected = train()[0].predict_proba(manifest)
        (cache,) = tmp_path.rglob("*.sqlite")
        cache.write_bytes(cache.read_bytes()[:-5000])
        np.testing.assert_allclose(train()[0].predict_proba(manifest), expected, atol=1e-5)
