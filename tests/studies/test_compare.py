import json

import numpy as np
import pandas as pd
import pytest
import samples
from scipy.stats import ttest_1samp

from viewfuse.studies.statistics import paired_difference
from viewfuse.training.loop import Trainer

QUICK = ["--out", "out", "--set", "train.steps=8", "--set", "model.width=16"]


def test_compare_runs_every_arm_and_repeats_no_work(tmp_path, cli, monkeypatch):
    data, trainings, real = samples.npz(tmp_path), [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *args: trainings.append(1) or real(*args))
    assert "cannot be told from noise" in cli("compare", data, "--seeds", 2, *QUICK).out
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert {"plain", "CCA", "kernel Min-Max", "view dropout", "a alone", "default"} < set(
        table["arm"]
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert {len(arm["tuning"]) for arm in results["arms"]} == {3}
    assert "| CorrReg |" in (tmp_path / "out/results.md").read_text()
    trainings.clear()
    cli("compare", data, "--seeds", 3, "--arm", "corrreg", *QUICK)
    assert len(trainings) == 2
    cli("compare", data, "--seed", 9, *QUICK, error="seed was 0 and is now 9")


@pytest.mark.parametrize("sweep", ["corrreg.strength=0.1,10", "minmax.layer=fusion,encoders.0"])
def test_a_sweep_over_folds(tmp_path, cli, sweep):
    cli(
        "compare",
        samples.npz(tmp_path),
        "--seeds",
        2,
        "--folds",
        2,
        "--sweep",
        f"regularizers.{sweep}",
        *QUICK,
    )
    assert pd.read_csv(tmp_path / "out/results.csv")["arm"].nunique() == 3


def test_a_diverging_arm_is_reported_and_the_rest_go_on(tmp_path, cli):
    sweep = ["--sweep", "train.learning_rate=1e30", "--set", "train.optimizer=sgd"]
    assert "2 diverged" in cli("compare", samples.npz(tmp_path), "--seeds", 2, *sweep, *QUICK).out


def test_one_figure_per_seed_gives_the_t_interval():
    gains = [0.3, 0.9, 0.4, 1.1]
    found = paired_difference(np.array(gains)[:, None])
    assert found[1:] == pytest.approx(tuple(ttest_1samp(gains, 0).confidence_interval()))
    assert (found.verdict(1), found.verdict(-1)) == ("better", "worse")


def test_intervals_cover_the_truth_when_test_samples_come_in_groups():
    rng, groups = np.random.default_rng(0), np.arange(120) // 4
    draws = [rng.normal(size=30)[groups] + rng.normal(0, 0.1, (3, 1)) for _ in range(400)]
    covered = [
        found.low <= 0 <= found.high for found in (paired_difference(d, groups) for d in draws)
    ]
    assert 0.92 < np.mean(covered) < 0.99
