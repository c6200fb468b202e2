import json

import numpy as np
import pandas as pd
import pytest
import samples
import torch
from scipy.stats import ttest_1samp

from viewfuse.evaluation.chance import is_at_chance
from viewfuse.evaluation.statistics import paired_difference
from viewfuse.learners.network.trainer import Trainer

QUICK = ["--out", "out", "--set", "train.steps=8", "--set", "model.width=16"]


def test_compare_runs_every_arm_and_repeats_no_work(tmp_path, cli, monkeypatch):
    data, trainings, real = samples.npz(tmp_path), [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *args: trainings.append(1) or real(*args))
    assert "cannot be told from noise" in cli("compare", data, "--seeds=2", "--arm=all", *QUICK).out
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert {"plain", "CCA", "kernel Min-Max", "view dropout", "a alone", "default"} < set(
        table["arm"]
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert {len(arm["tuning"]) for arm in results["arms"][:12]} == {3}
    assert "| CorrReg |" in (tmp_path / "out/results.md").read_text()
    trainings.clear()
    cli("compare", data, "--seeds", 3, "--arm", "corrreg", *QUICK)
    assert len(trainings) == 2
    cli("compare", data, "--seed", 9, *QUICK, error="seed was 0 and is now 9")


def test_the_default_is_measured_against_simple_baselines_and_each_view(tmp_path, cli):
    arms = ["commonest class", "logistic regression", "SVM", "random forest", "b alone"]
    options = ["--out=out", "--set=train.steps=8", "--model=stack"]
    cli("compare", samples.npz(tmp_path, 150), *options, *(f"--arm={arm}" for arm in arms))
    table = pd.read_csv(tmp_path / "out/results.csv").query("measure == 'accuracy'")
    table = table.set_index("arm")
    assert set(table.loc[arms, "against"]) == {"default"} and set(table["seeds"]) == {3}
    assert table.loc[arms[0], ["mean", "verdict"]].tolist() == [pytest.approx(100 / 3), "worse"]
    assert table.loc[[*arms[1:], "default"], "mean"].min() > 85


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


def test_a_run_at_chance_is_flagged_and_not_averaged_in(tmp_path, cli, monkeypatch):
    real = Trainer.run

    def run(trainer, stage, validation):
        history = real(trainer, stage, validation)
        if stage.title == "dropout 0.1, seed 2 of 3":
            for parameter in trainer.network.parameters():
                parameter.data.zero_()
        return history

    monkeypatch.setattr(Trainer, "run", run)
    options = ["--seeds=3", "--sweep=model.dropout=0.1", "--out=out", "--set=train.steps=40"]
    assert "1 at chance" in cli("compare", samples.npz(tmp_path), *options).out
    plain, swept = json.loads((tmp_path / "out/results.json").read_text())["rows"][:2]
    assert (plain["seeds"], plain["at_chance"]) == (3, 0)
    assert (swept["seeds"], swept["at_chance"]) == (2, 1)
    assert min(swept["per_seed"]) > 80


def test_chance_is_judged_by_balanced_accuracy():
    labels = (torch.arange(1000) < 100).long()
    assert is_at_chance(torch.zeros_like(labels), labels)  # though it is 90% accurate
    guesses = [is_at_chance(torch.randint(2, (1000,)), labels) for _ in range(200)]
    assert np.mean(guesses) > 0.95
    weak = torch.where(torch.arange(1000) % 3 == 0, 1 - labels, labels)
    assert not is_at_chance(weak, labels)
    one_rare_sample = (torch.arange(1000) == 0).long()
    assert not is_at_chance(one_rare_sample, one_rare_sample)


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
