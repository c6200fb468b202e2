"""Predictions that know their limits: unfamiliar samples, label sets, thresholds, neighbours."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
from sklearn.neighbors import NearestNeighbors

import viewfuse as vf


def assays(rows, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y, views = rng.integers(classes, size=rows), {}
    for number, name in enumerate(["gene", "lipid", "scan"]):
        centres = np.random.default_rng(number).normal(0, 0.6 / (1 + number), (classes, 8))
        values = 10 + centres[y] + rng.normal(size=(rows, 8))
        views[name] = pd.DataFrame(values).add_prefix(f"{name}_")
    return views, y


@cache
def trained(classes=2, learner="stack"):
    rows, settings = (1000, {}) if learner == "stack" else (4000, {"train.steps": 150})
    return vf.MultiViewClassifier(0, settings=settings).fit(*assays(rows, classes)).run_


def write_table(path, rows=120, classes=2):
    views, y = assays(rows, classes)
    table = pd.concat(views.values(), axis=1).assign(label=np.array(["well", "sick", "x"])[y])
    table.rename(index="S{}".format).to_csv(path, index_label="id")


@pytest.mark.parametrize("factor", [10, 0.1, -1])
def test_rescaled_rows_are_marked_with_their_view_and_ordinary_ones_are_not(factor):
    run, (views, _) = trained(), assays(1000, seed=1)
    assert run.predict_frame(views)["unfamiliar"].mean() < 0.02
    assert run.predict_frame(views | {"scan": None})["unfamiliar"].mean() < 0.02
    with pytest.warns(vf.InputWarning, match="1,000 of 1,000 samples.*view lipid looks off"):
        table = run.predict_frame(views | {"lipid": factor * views["lipid"]})
    assert table["unfamiliar"].all() and table["unfamiliar_in"].str.contains("lipid").all()


def test_one_column_in_another_unit_is_named_whatever_comes_with_it():
    run, (views, _) = trained(), assays(50, seed=1)
    views["gene"].loc[:24, "gene_5"] *= 1000
    table = run.predict_frame(views)
    assert set(table["unfamiliar_in"][:25]) == {"gene (gene_5)"}
    for row in (0, 30):
        alone = run.predict_frame({name: x[row : row + 1] for name, x in views.items()})
        assert alone["unfamiliar_in"].iloc[0] == table["unfamiliar_in"].iloc[row]


def test_sparse_counts_raise_few_false_alarms_and_show_a_change_of_scale():
    rng, y = np.random.default_rng(0), np.arange(900) % 2
    counts = rng.poisson(rng.lognormal(2, 0.6, (900, 1)) / np.arange(1, 3001)).astype(float)
    run = vf.MultiViewClassifier(0).fit({"words": counts[:300]}, y[:300]).run_
    rates = [run.predict_frame(f * counts[300:])["unfamiliar"].mean() for f in (1, 10, 0.1)]
    assert rates[0] < 0.02 and min(rates[1:]) > 0.95


def test_garbage_is_marked_in_every_kind_of_view(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    words = ["good", "bad", "fit", "size", "soft", "dress", "the", "very", "and"]
    views = {
        "text": [" ".join(rng.choice(words, 12)) for _ in y],
        "seen": pd.Series(pd.Timestamp("2020") + pd.to_timedelta(rng.random(200) * 700, "D")),
        "motion": np.sin(np.arange(40) / (3 + y[:, None, None])) + rng.random((200, 2, 40)) / 5,
        "photo": [samples.photo(rng, label) for label in y],
    }
    garbage = {
        "text": ["qwv zzkx plor mmn the ajf", "日本語のテキストです"],
        "seen": pd.Series(pd.to_datetime(["1970-01-01", "2099-12-31"])),
        "motion": np.stack([9.81 * views["motion"][0], rng.normal(size=(2, 40))]),
        "photo": [0 * views["photo"][0], rng.integers(256, size=(16, 16, 3), dtype=np.uint8)],
    }
    settings = {"model.name": "cnn", "train.steps": 5, "model.learner": "stack"}
    model = vf.MultiViewClassifier(0, settings=settings)
    model.fit({name: x[:150] for name, x in views.items()}, y[:150]).save(tmp_path / "run")
    run = vf.load(tmp_path / "run")
    assert run.predict_frame({k: x[150:] for k, x in views.items()})["unfamiliar"].sum() <= 2
    for name, values in garbage.items():
        assert list(run.predict_frame({name: values})["unfamiliar_in"]) == [name, name]


def test_a_sample_with_no_view_is_marked():
    views = {name: x.where(x.index.to_series() > 0, axis=0) for name, x in assays(2)[0].items()}
    table = trained().predict_frame(views, coverage=0.95)
    assert list(table["unfamiliar_in"]) == ["every view is missing", ""]
    assert table["set_size"].iloc[0] == 2


@pytest.mark.parametrize("learner", ["stack", "fusion"])
@pytest.mark.parametrize("missing", [[], ["gene"], ["gene", "lipid"]])
def test_label_sets_keep_their_promise_with_any_views_missing(learner, missing):
    views, y = assays(3000, 6, seed=1)
    table = trained(6, learner).predict_frame(views | dict.fromkeys(missing), coverage=0.9)
    covered = [label in labels for label, labels in zip(y, table["label_set"], strict=True)]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert [labels[0] for labels in table["label_set"]] == list(table["label"])


@pytest.mark.parametrize("missing", [[], ["gene"]])
@pytest.mark.parametrize(("rate", "label"), [("sensitivity", 1), ("specificity", 0)])
def test_a_threshold_gives_the_wanted_rate(rate, label, missing):
    views, y = assays(3000, seed=1)
    table = trained().predict_frame(views | dict.fromkeys(missing), **{rate: 0.97})
    assert (table["label"][y == label] == label).mean() == pytest.approx(0.97, abs=0.02)


def test_promises_that_cannot_be_kept_are_refused():
    views, _ = assays(3)
    for run, wanted, error in [
        (trained(), {"coverage": 95}, "between 0 and 1"),
        (trained(), {"coverage": 0.9999}, "needs 9999 held-out samples.*at most 0.99"),
        (trained(), {"sensitivity": 0.9, "specificity": 0.9}, "either"),
        (trained(6), {"sensitivity": 0.9}, "two classes"),
    ]:
        with pytest.raises(vf.InputError, match=error):
            run.predict_frame(views, **wanted)


def test_the_commands_write_what_python_returns(tmp_path, cli):
    write_table("d.csv")
    cli("train", "d.csv", "--out", "run", "--folds", 0)
    said = cli("predict", "run", "d.csv", "--out", "p.csv", "--coverage=.9", "--sensitivity=.9")
    assert "labelled sick from a probability of" in said.err
    run, written = vf.load("run"), pd.read_csv("p.csv", index_col="id")
    expected = run.predict_frame("d.csv", coverage=0.9, sensitivity=0.9)
    assert list(written["label_set"]) == list(expected["label_set"].map(" | ".join))
    same = ["label", "set_size", "unfamiliar"]
    pd.testing.assert_frame_equal(written[same], expected[same], check_index_type=False)
    cli("embed", "run", "d.csv", "--out", "e.csv", "--neighbours", 3)
    written, features = pd.read_csv("e.csv", index_col="id"), run.embed("d.csv")
    np.testing.assert_allclose(written[features.columns], run.transform("d.csv"), atol=1e-5)
    distances, places = NearestNeighbors(n_neighbors=3, metric="cosine").fit(features).kneighbors()
    assert list(written["neighbour_1"]) == list(features.index[places[:, 0]])
    np.testing.assert_allclose(written.filter(like="distance"), distances, atol=1e-4)
    assert list(run.neighbours("d.csv", 1, among="d.csv")["neighbour_1"]) == list(features.index)
    cli("embed", "run", "d.csv", "--out", "e.csv", "--neighbours", 120, error="from 1 to 119")
    cli("embed", "run", "d.csv", "--out", "d.csv", error="inputs")
    cli("predict", "run", "d.csv", "--out", "p.xlsx", error="would hold CSV")


def test_the_files_that_may_be_shared_hold_no_id_and_are_enough(tmp_path, cli):
    write_table("d.csv")
    run = vf.train("d.csv", "run", {"folds": 0})
    Path("shared").mkdir()
    for name in ("run.json", "weights.safetensors", "limits.safetensors"):
        assert b"S101" not in Path(shutil.copy(f"run/{name}", "shared")).read_bytes()
    tables = (x.predict_frame("d.csv", coverage=0.9) for x in (run, vf.load("shared")))
    pd.testing.assert_frame_equal(*tables)


def test_neither_held_out_predictions_nor_edits_to_them_are_lost(tmp_path, cli):
    write_table("d.csv")
    own = tmp_path / "run/predictions.csv"
    cli("train", "d.csv", "--out", "run", "--folds", 0)
    held_out = own.read_bytes()
    cli("predict", "run", "d.csv", "--out", own)
    own.write_bytes(edited := own.read_bytes() + b"my note")
    cli("train", "d.csv", "--out", "run", "--folds", 0, "--overwrite", "--seed", 1)
    assert {held_out, edited} < {path.read_bytes() for path in own.parent.glob("*.csv")}


def test_a_run_of_an_earlier_release_predicts_but_promises_nothing():
    saved = Path(__file__).parent / "format1"
    run, data = vf.load(saved / "tables"), saved / "data/table.csv"
    with pytest.warns(vf.InputWarning, match="cannot mark unfamiliar"):
        assert run.predict_frame(data)["unfamiliar"].isna().all()
    with pytest.raises(vf.InputError, match="Train it again"):
        run.predict_frame(data, coverage=0.9)


def test_a_view_left_empty_in_one_table_is_missing(tmp_path):
    write_table(tmp_path / "d.csv")
    run, table = (
        vf.train(tmp_path / "d.csv", tmp_path / "r", {"folds": 0}),
        pd.read_csv(tmp_path / "d.csv"),
    )
    lacking = table.drop(columns=table.filter(like="gene").columns)
    found, expected = (
        run.predict_frame(x, coverage=0.9) for x in (lacking.reindex_like(table), lacking)
    )
    pd.testing.assert_frame_equal(found, expected)
    assert set(found["missing_views"]) == {"gene"}


def test_promises_count_patients_and_not_their_rows():
    views, y = assays(12)
    rows = np.repeat(np.arange(12), 20)
    views = {
        name: x.to_numpy()[rows] + np.random.default_rng(0).normal(0, 0.2, (240, 8))
        for name, x in views.items()
    }
    model = vf.MultiViewClassifier(0).fit(views, y[rows], groups=rows)
    with pytest.raises(vf.InputError, match="19 held-out groups, and this run has 12"):
        model.predict_frame(views, coverage=0.95)


def test_a_sensitivity_holds_when_the_sick_lack_a_view_more_often():
    def patients(count, seed):
        views, y = assays(count, seed=seed)
        lacks = np.random.default_rng(seed + 50).random(count) < np.where(y, 0.8, 0.2)
        return views | {"gene": views["gene"].mask(pd.Series(lacks), axis=0)}, y, lacks

    (views, y, lacks), rates = patients(3000, 9), []
    for seed in range(4):
        model = vf.MultiViewClassifier(0).fit(*patients(600, seed)[:2])
        labels = model.predict_frame(views, sensitivity=0.9)["label"].to_numpy()
        rates.append([labels[(y == 1) & side].mean() for side in (lacks, ~lacks)])
    assert np.mean(rates, 0).min() > 0.86


def test_no_command_writes_over_a_runs_own_tables(tmp_path, cli):
    write_table("d.csv")
    cli("train", "d.csv", "--out", "run", "--folds", 0)
    own = {path.read_bytes() for path in tmp_path.glob("run/*.csv")}
    cli("embed", "run", "d.csv", "--out", "run/predictions.csv")
    cli("predict", "run", "d.csv", "--out", "run/importance.csv")
    assert own < {path.read_bytes() for path in tmp_path.glob("run/*.csv")}
    assert vf.load("run").importance is None
    cli("embed", "run", "d.csv", "--out", "e.csv", "--neighbours", 0, error="from 1 to")
