"""What `train` tells a reviewer, checked against scikit-learn and against planted truths."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import samples
import torch
from sklearn import metrics as sk

import viewfuse as vf
from viewfuse.data import positive_class
from viewfuse.evaluation import score
from viewfuse.evaluation.intervals import paired_gain, share_interval, wilson_interval

ONE_SPLIT = {"folds": 0}


def table(rows=300, classes=("healthy", "sick"), columns=6, gap=1.5, seed=0):
    """Only gene_0 and lipid_0 depend on the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(len(classes), size=rows)
    titles = [f"{view}_{n}" for view in ("gene", "lipid") for n in range(columns)]
    frame = pd.DataFrame(rng.normal(size=(rows, 2 * columns)), columns=titles)
    frame["gene_0"] += gap * y
    frame["lipid_0"] -= gap * y
    return frame.assign(id=[f"S{n}" for n in range(rows)], label=np.array(classes)[y])


def words_of(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


@pytest.mark.parametrize("classes", [("healthy", "sick"), ("a", "b", "c", "d")])
@pytest.mark.parametrize("folds", [0, 3])
def test_every_metric_follows_from_the_predictions(tmp_path, classes, folds):
    data = table(classes=classes)
    run = vf.train(data, tmp_path, {"folds": folds})
    saved = json.loads((tmp_path / "metrics.json").read_text())
    test, held = saved["test"], pd.read_csv(tmp_path / "predictions.csv")
    truth, p = held["truth"], held[[f"p_{name}" for name in classes]].to_numpy()
    predicted = np.array(classes)[p.argmax(1)]
    assert list(truth) == list(data.set_index("id").loc[held["id"], "label"])
    assert len(held) == test["samples"] == (300 if folds else pytest.approx(60, abs=2))
    is_binary = len(classes) == 2
    how = {"pos_label": "sick"} if is_binary else {"average": "macro"}
    indicators = truth.to_numpy()[:, None] == np.array(classes)
    ranked = (indicators[:, 1], p[:, 1]) if is_binary else (indicators, p)
    true_negatives = sk.multilabel_confusion_matrix(truth, predicted)[:, 0]
    specificities = true_negatives[:, 0] / true_negatives.sum(1)
    expected = {
        "accuracy": sk.accuracy_score(truth, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, predicted),
        "log_loss": sk.log_loss(truth, p),
        "auc": sk.roc_auc_score(*ranked),
        "average_precision": sk.average_precision_score(*ranked),
        "f1": sk.f1_score(truth, predicted, **how),
        "sensitivity": sk.recall_score(truth, predicted, **how),
        "precision": sk.precision_score(truth, predicted, **how),
        "specificity": specificities[1] if is_binary else specificities.mean(),
    }
    assert {key: test[key] for key in expected} == pytest.approx(expected, abs=1e-9)
    guess = saved["baselines"]["majority"]
    assert guess["accuracy"] == (truth == guess["label"]).mean()
    assert saved["robustness"]["samples"] == len(held)
    pd.testing.assert_frame_equal(vf.load(tmp_path).held_out, run.held_out, check_dtype=False)
    pd.testing.assert_frame_equal(vf.load(tmp_path).importance, run.importance, check_dtype=False)


def test_tied_scores_match_scikit_learn():
    targets, logits = torch.randint(2, (200,)), torch.randint(3, (200, 2)).float()
    found, p = score(logits, targets, "ab", positive=1), logits.double().softmax(1)[:, 1]
    assert found["auc"] == pytest.approx(sk.roc_auc_score(targets, p))
    assert found["average_precision"] == pytest.approx(sk.average_precision_score(targets, p))


@pytest.mark.parametrize("group_size", [1, 8])
def test_intervals_cover_the_truth_with_and_without_groups(group_size):
    def measure(rng, count):
        y = np.arange(count) % 2
        margins = np.repeat(y - 0.5 + rng.normal(size=count), group_size)
        margins += 0.2 * rng.normal(size=len(margins))
        logits = torch.tensor(np.column_stack([0 * margins, margins]))
        groups = np.repeat(np.arange(count), group_size)
        found = score(logits, torch.tensor(y[groups]), "ab", groups, 1)
        return found | {"intervals": found["intervals"] | {"accuracy": found["interval"]}}

    rng = np.random.default_rng(0)
    truth, trials = measure(rng, 20_000), [measure(rng, 50) for _ in range(200)]
    for key in truth["intervals"]:
        ends = np.array([trial["intervals"][key] for trial in trials])
        assert 0.91 < np.mean((ends[:, 0] <= truth[key]) & (truth[key] <= ends[:, 1])) < 0.995, key


def test_no_mistakes_or_no_differences_are_not_certainty():
    right, groups = np.ones(40, bool), np.arange(40) // 10
    assert share_interval(right, groups) == wilson_interval(1, 4)
    assert paired_gain(right, right, np.arange(40))["interval"][1] > 0.04


@pytest.mark.parametrize("learner", ["stack", "fusion"])
def test_planted_features_rank_first_and_noise_gets_no_credit(tmp_path, learner):
    data = table(600, columns=1000 if learner == "stack" else 20)
    noise = np.random.default_rng(1).normal(size=(600, 200))
    data = pd.concat([data, pd.DataFrame(noise).add_prefix("noise_")], axis=1)
    run = vf.train(data, tmp_path, {"model.learner": learner, "regularizers": {}})
    ranking = pd.read_csv(tmp_path / "importance.csv")
    assert list(ranking)[:3] == ["view", "feature", "importance"]
    assert ranking["importance"].is_monotonic_decreasing and len(ranking) == data.shape[1] - 2
    leaders = ranking.head(2).set_index("feature")
    assert leaders["direction"].to_dict() == {
        "gene_0": "higher in sick",
        "lipid_0": "higher in healthy",
    }
    assert (leaders["stability"] > 0.95).all() and (leaders["low"] > 0).all()
    assert run.metrics["views"]["noise"]["credit"] < 0.05


def test_thresholds_products_categories_and_words_are_found(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1500, 30))).add_prefix("x")
    data["site"] = rng.choice(["north", "south", "east"], 1500)
    remarks = rng.choice(["calm", "tired", "well", "dizzy"], 1500)
    data["note"] = [f"the patient was {x} on visit {n} to us" for n, x in enumerate(remarks)]
    causes = [data["x3"] * data["x7"] > 0.4, data["site"] == "north", remarks == "dizzy"]
    run = vf.train(data.assign(label=np.where(np.any(causes, 0), "yes", "no")), tmp_path)
    leaders = run.importance.head(6).set_index("feature")["direction"]
    assert leaders["site"] == '"north" is more common in yes'
    assert leaders["dizzy"] == "more common in yes" and {"x3", "x7"} < set(leaders.index)


def test_a_model_that_always_says_no_is_called_no_better_than_guessing(tmp_path, cli):
    data = table(gap=0)
    data.assign(label=np.where(np.arange(300) % 12, "no", "yes")).to_csv("d.csv", index=False)
    said = cli("train", "d.csv", "--out", "run").out
    assert "no better than guessing" in said and "Most important" not in said
    assert "no better than guessing" in (words := words_of(tmp_path / "run"))
    assert "Which features" not in words


def test_a_column_that_does_as_well_as_the_model_is_named(tmp_path):
    data = table(600)
    assert vf.train(data, tmp_path / "fair").metrics["verdict"]["possible_leak"] is None
    rng = np.random.default_rng(0)
    data["gene_4"] = (data["label"] == "sick") * 5 + rng.normal(size=600)
    assert "gene_4" in vf.train(data, tmp_path / "leaky").metrics["verdict"]["possible_leak"]
    assert "may be a leak" in words_of(tmp_path / "leaky")


def test_flipped_labels_are_pointed_out(tmp_path):
    data = table(gap=4)
    flipped = data.index[::30]
    data.loc[flipped, "label"] = np.where(data.loc[flipped, "label"] == "sick", "healthy", "sick")
    held = vf.train(data, tmp_path).held_out
    doubted, truth = set(held.index[held["doubtful_label"]]), set(data.loc[flipped, "id"])
    assert len(doubted & truth) >= 7 and len(doubted - truth) <= 1


def test_the_report_answers_in_order_and_only_what_applies(tmp_path):
    data = table(classes=("<b>well</b>", "=sick"))
    run = vf.train(data.assign(batch=np.arange(300) % 3), tmp_path, {"data.ignore": ["batch"]})
    words = words_of(tmp_path)
    questions = (
        "Is it any good|How good|Which views|Which features|Where does it fail|What was done"
    )
    assert re.findall(questions, words) == questions.split("|")
    assert not re.search("pixel|image|series|word|mesh", words)
    assert "<b>well" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ",'=sick," in (tmp_path / "predictions.csv").read_text(encoding="utf-8")
    assert set(vf.load(tmp_path).held_out["truth"]) == set(data["label"])
    assert re.search("batch.*5-fold.*seed 0", run.metrics["methods"])


def test_a_heat_map_is_hottest_on_what_tells_the_classes_apart(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    images = rng.integers(90, 130, (120, 24, 24, 3), dtype=np.uint8)
    images[y == 0, 2:7, 2:7], images[y == 1, 2:7, 2:7] = (250, 20, 20), (20, 20, 250)
    np.savez(tmp_path / "d.npz", photo=images, y=y)
    vf.train(tmp_path / "d.npz", tmp_path / "run", {"model.name": "cnn", "train.steps": 40})
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    first = np.asarray(samples.embedded_images(page)[0], float)[:, 96:]
    redness = first[..., 0] - first[..., 2]
    assert redness[:32, :32].mean() > 5 * redness[48:, 48:].mean() + 20


@pytest.mark.parametrize(
    ("rows", "settings", "folds"),
    [
        (200, {}, 5),
        (200, ONE_SPLIT, 0),
        (200, {"data.test_share": 0.3}, 0),
        (200, {"train.steps": 5}, 0),
        (600, {}, 0),
    ],
)
def test_small_data_is_cross_validated_unless_told_otherwise(tmp_path, rows, settings, folds):
    assert len(vf.train(table(rows), tmp_path, settings).metrics.get("folds", [])) == folds


@pytest.mark.parametrize(
    ("classes", "sizes", "positive"),
    [
        (["0", "1"], [5, 90], "1"),
        (["Control", "AD"], [5, 90], "AD"),
        (["FALSE", "TRUE"], [5, 90], "TRUE"),
        (["non-smoker", "smoker"], [5, 90], "smoker"),
        (["bad", "good"], [30, 70], "bad"),
        (["1", "2"], [70, 30], "2"),
    ],
)
def test_the_positive_class_goes_by_name_and_then_by_rarity(classes, sizes, positive):
    assert classes[positive_class(classes, sizes, None)] == positive


def test_the_positive_class_can_be_named(tmp_path):
    settings = ONE_SPLIT | {"data.positive": "Healthy"}
    vf.train(table(), tmp_path / "run", settings)
    assert vf.load(tmp_path / "run").positive == "healthy"
    with pytest.raises(vf.InputError, match="ill is not one of healthy, sick"):
        vf.train(table(), tmp_path / "other", {"data.positive": "ill"})


@pytest.mark.parametrize(
    ("columns", "settings", "level"),
    [
        (
            {"when": pd.date_range("2015", periods=600)},
            {"data.split_by": "when"},
            "better than guessing",
        ),
        ({"site": np.arange(600) % 4}, {"data.group": "site"}, "cannot tell"),
    ],
)
def test_a_good_model_is_not_called_a_guess_for_want_of_groups(tmp_path, columns, settings, level):
    run = vf.train(table(600, gap=3).assign(**columns), tmp_path, settings)
    assert run.metrics["verdict"]["level"] == level and "Which features" in words_of(tmp_path)


def test_guessing_goes_by_the_tests_own_prevalence(tmp_path):
    data = table(600, gap=0.3)
    is_test = (data.index >= 300) & ((data["label"] == "sick") | (data.index % 10 == 0))
    is_train = (data.index < 300) & ((data["label"] != "sick") | (data.index % 2 == 0))
    data = data.assign(split=np.where(is_test, "test", "train"))[is_test | is_train]
    metrics = vf.train(data, tmp_path).metrics
    assert metrics["baselines"]["majority"]["label"] == "sick"
    assert metrics["verdict"]["level"] != "better than guessing"


def test_two_lucky_positives_do_not_prove_a_ranking():
    logits = torch.stack([torch.zeros(100), torch.arange(100.0) / 50], 1)
    targets = torch.zeros(100).long().index_fill(0, torch.tensor([79, 80]), 1)
    assert score(logits, targets, "ab", positive=1)["intervals"]["auc"][0] < 0.5


def test_a_column_that_only_adjusts_another_and_a_telling_gap_are_important(tmp_path):
    data, rng = table(600, gap=0), np.random.default_rng(1)
    is_sick = data["label"] == "sick"
    data["gene_0"] = 2 * data["gene_1"] + is_sick + rng.normal(0, 0.3, 600)
    ranking = vf.train(data, tmp_path / "adjusts").importance
    assert set(ranking["feature"][:2]) == {"gene_0", "gene_1"}
    data["days"] = np.where(is_sick ^ (data.index % 20 == 0), rng.normal(50, 10, 600), np.nan)
    assert "days" in set(vf.train(data, tmp_path / "gap").importance["feature"][:3])
