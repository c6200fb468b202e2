"""One fit, a saved schema, and one leak check whose notes reach Python and the terminal."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import samples
import torch

import viewfuse as vf
from viewfuse.studies import runner

QUICK = samples.QUICK
FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


@pytest.mark.parametrize(
    ("count", "learner", "trials"), [(90, "stack", 0), (90, "fusion", 1), (600, "fusion", 3)]
)
def test_train_the_estimator_and_the_default_arm_of_compare_agree(
    tmp_path, cli, monkeypatch, count, learner, trials
):
    data, fits, real = samples.npz(tmp_path, count), {}, runner.fit
    monkeypatch.setattr(runner, "fit", lambda *args: fits.setdefault(args[3].title, real(*args)))
    flags, settings = [*FLAGS, f"--set=model.learner={learner}"], QUICK | {"model.learner": learner}
    cli("compare", data, "--out=out", "--arm=default", "--seeds=1", "--seed=3", *flags)
    run = vf.train(data, tmp_path / "run", settings | {"seed": 3, "folds": 0})
    assert len(run.metrics["tuning"]) == trials
    estimator = vf.MultiViewClassifier(3, settings=settings | {"data.test_share": 0.2})
    estimator.fit(*samples.blobs(count))
    for other in (fits["default, seed 1 of 1"].classifier, estimator.run_.classifier.float()):
        torch.testing.assert_close(other.state_dict(), run.classifier.state_dict(), atol=0, rtol=0)


def trained_on(tmp_path, header, rows):
    samples.write(tmp_path / "train.csv", "\n".join([header, *rows]))
    return vf.train(tmp_path / "train.csv", tmp_path / "run", QUICK) and vf.load(tmp_path / "run")


def predictions(run, tmp_path, *lines):
    return list(run.predict(samples.write(tmp_path / "new.csv", "\n".join(lines))))


def test_the_decimal_mark_is_replayed_where_a_new_file_cannot_tell(tmp_path):
    rows = [f"{n % 2 * 900 + 1},{n}5;{n % 7};{['low', 'high'][n % 2]}" for n in range(60)]
    run = trained_on(tmp_path, "dose;age;label", rows)
    assert predictions(run, tmp_path, "dose;age", "1,234;3") == ["low"]
    assert predictions(run, tmp_path, "dose,age", "901.25,3") == ["high"]


def test_column_types_are_replayed(tmp_path):
    codes, flags = ["01", "02", "A1", "A2"], ["TRUE", "FALSE", "FALSE"]
    rows = [f"{codes[n % 4]},{flags[n % 3]},n{n},{'xy'[n % 2]}" for n in range(60)]
    run = trained_on(tmp_path, "code,flag,note,label", rows)
    assert predictions(run, tmp_path, "code,flag", "01,TRUE", "02,", "02,FALSE") == list("xyy")
    odd = [f"01,TRUE,{note}" for note in [*range(9), "oops"]]
    assert predictions(run, tmp_path, "code,flag,note", *odd) == ["x"] * 10
    with pytest.raises(vf.InputError, match="column flag holds numbers"):
        predictions(run, tmp_path, "code,flag", "01,perhaps")


def test_the_schema_holds_the_dialect_and_each_columns_role_and_reason(tmp_path):
    rows = [f"s{n};{n % 5},5;{n % 3};{n % 2};{n};{'xy'[n % 2]}" for n in range(60)]
    trained_on(tmp_path, "id;size;site_id;outcome;number;label", rows)
    table = json.loads((tmp_path / "run/run.json").read_text())["schema"]["tables"]["features"]
    assert (table["dialect"]["separator"], table["dialect"]["decimal"]) == (";", ",")
    roles = [column["role"] for column in table["columns"].values()]
    assert roles == ["id", "feature", "feature", "unused", "unused", "label"]
    assert table["columns"]["site_id"]["type"] == "category"
    assert "an id" in table["columns"]["number"]["reason"]
    assert "copy of the label" in table["columns"]["outcome"]["reason"]


@pytest.mark.parametrize("source", ["csv", "folder", "npz", "frames", "arrays"])
def test_every_source_passes_the_leak_check_and_warns_the_caller(tmp_path, source):
    rng = np.random.default_rng(0)
    labels, noise = (
        rng.integers(2, size=200),
        pd.DataFrame(rng.normal(size=(200, 3))).add_prefix("x"),
    )
    leak = pd.DataFrame({"hint": 5 - 2 * labels})
    pd.concat([noise, leak], axis=1).assign(label=labels).to_csv(tmp_path / "csv.csv", index=False)
    for name, table in {"a": noise.assign(label=labels), "b": leak}.items():
        samples.write(tmp_path / f"folder/{name}.csv", table.to_csv(index_label="id"))
    np.savez(tmp_path / "npz.npz", a=noise, hint=leak["hint"], y=labels)
    with pytest.warns(vf.InputWarning, match="copy of the label.*(hint|view2)") as caught:
        if source in ("frames", "arrays"):
            views = [noise, leak] if source == "frames" else [noise.to_numpy(), leak.to_numpy()]
            accuracy = (
                vf.MultiViewClassifier(0, settings=QUICK).fit(views, labels).score(views, labels)
            )
        else:
            data = next(tmp_path.glob(f"{source}*"))
            accuracy = vf.train(data, tmp_path / "run", QUICK).evaluate(data)["accuracy"]
    assert accuracy < 0.75
    assert {w.filename for w in caught if w.category is vf.InputWarning} == {__file__}


def test_clean_data_raises_no_warning(tmp_path):
    with warnings.catch_warnings(action="error", category=vf.InputWarning):
        data = samples.table_folder(tmp_path / "data")
        vf.train(data, tmp_path / "run", QUICK).predict(data)
        vf.MultiViewClassifier(settings=QUICK).fit(*samples.blobs()).predict(
            [None, np.ones((2, 3))]
        )


def test_the_terminal_shows_each_note_once(tmp_path, cli):
    data = samples.table_folder(tmp_path / "data")
    pd.read_csv(data / "gene.csv").iloc[2:].to_csv(data / "gene.csv", index=False)
    printed = cli("train", data, "--out", "run", *FLAGS)
    assert (printed.out + printed.err).count("2 samples lack the view gene") == 1
    assert "Warning" not in printed.err
