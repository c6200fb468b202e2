"""Properties that hold for every source: a sample's answer is its own, whatever came with it."""

import re

import numpy as np
import pandas as pd
import pytest
import samples
import torch
from samples import QUICK, write
from scipy.io import savemat

import viewfuse as vf

DIALECTS = {
    "plain": {},
    "continental": {"sep": ";", "decimal": ","},
    "Excel's Unicode text": {"sep": "\t", "encoding": "utf-16", "lineterminator": "\r\n"},
    "R": {"na_rep": "NA", "quoting": 2},
    "all quoted": {"decimal": ",", "quoting": 1, "encoding": "cp1252"},
}


def messy_table(seed, count=48):
    """Each column has rows that would be read otherwise if they came alone."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"{n:03}" for n in range(count)],
            "dose": rng.choice([1.234, 61.0, 950.0, 36.5, 2.125], count),
            "level": rng.normal(size=count).round(3),
            "code": rng.choice(["01", "02", "B2", "é"], count),
            "sign": rng.choice(["+", "-", None], count),
            "flag": rng.choice([True, False, None], count),
            "label": rng.choice(["yes", "no"], count),
        }
    )
    return table.assign(level=table["level"].mask(rng.random(count) < 0.2))


def wide(root, table, **dialect):
    table.to_csv(write(root / "t.csv", ""), index=False, **dialect)
    return root / "t.csv"


def folder(root, table, **dialect):
    for name, titles in {"blood": "id dose code label", "urine": "id level sign flag"}.items():
        part = table[[title for title in table if title in titles.split()]]
        part.to_csv(write(root / f"{name}.csv", ""), index=False, **dialect)
    return root


def manifest(root, table, **dialect):
    for name in table["id"]:
        rng = np.random.default_rng(int(name))
        samples.save(samples.photo(rng, int(name), 8), root / f"{name}.png")
    return wide(root, table.assign(photo=table["id"] + ".png"), **dialect)


def sidecar(root, table, **dialect):
    for name in table["id"]:
        rng = np.random.default_rng(int(name))
        samples.save(samples.photo(rng, int(name), 8), root / f"images/{name}.png")
    return wide(root, table, **dialect).parent


def arrays(root, table, suffix=".npz"):
    root.mkdir(exist_ok=True)
    content = {"a": table[["dose", "level"]].to_numpy(), "y": table["label"].to_numpy(str)}
    content["b"] = np.cos(table["id"].to_numpy(float)[:, None] * np.arange(1, 4))
    save = savemat if suffix == ".mat" else lambda path, content: np.savez(path, **content)
    save(root / f"d{suffix}", content | {"y": (content["y"] == "yes").astype(int)})
    return root / f"d{suffix}"


def matlab(root, table):
    return arrays(root, table, ".mat")


def frame(root, table):
    return table.drop(columns="label").set_index("id")


def trained(source, root, table, **dialect):
    data = source(root / "data", table, **dialect)
    if source is frame:
        return vf.MultiViewClassifier(0, settings=QUICK).fit(data, table["label"]).run_
    small = {"model.name": "cnn", "train.steps": 3} if source in (manifest, sidecar) else {}
    vf.train(data, root / "run", QUICK | small | {"regularizers": {}})
    return vf.load(root / "run")


@pytest.mark.parametrize("source", [wide, folder, manifest, sidecar, arrays, matlab, frame])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_row_predicts_alike_alone_and_in_any_order(tmp_path, source, seed):
    table, rng = messy_table(seed), np.random.default_rng(seed)
    takes_dialect = source in (wide, folder, manifest, sidecar)
    dialect = DIALECTS["continental"] if seed and takes_dialect else {}
    run = trained(source, tmp_path, table, **dialect)
    expected = run.predict_proba(source(tmp_path / "all", table, **dialect))
    for row in rng.choice(len(table), 8, replace=False):
        alone = source(tmp_path / f"row{row}", table.iloc[[row]], **dialect)
        np.testing.assert_allclose(run.predict_proba(alone), expected[[row]], atol=1e-5)
    rows = rng.permutation(len(table))
    shuffled = table.iloc[rows, rng.permutation(table.shape[1])]
    found = run.predict_frame(source(tmp_path / "shuffled", shuffled))
    found = found.iloc[np.argsort(rows)] if source in (arrays, matlab) else found.sort_index()
    np.testing.assert_allclose(found.filter(like="p_"), expected, atol=1e-5)


@pytest.mark.parametrize("source", [wide, folder, manifest])
def test_every_dialect_trains_the_same_model(tmp_path, source):
    table = messy_table(2)
    runs = [trained(source, tmp_path / str(n), table, **x) for n, x in enumerate(DIALECTS.values())]
    for run in runs[1:]:
        torch.testing.assert_close(run.classifier.state_dict(), runs[0].classifier.state_dict())


@pytest.mark.parametrize("source", ["wide", "folder", "npz", "frames"])
@pytest.mark.parametrize("leak", ["duplicated", "grouped"])
def test_random_labels_score_at_chance(tmp_path, source, leak):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(150), 4))
    values, labels = rng.normal(size=(150, 30))[who], rng.integers(2, size=150)[who]
    extra = {}
    if leak == "grouped":
        values, extra = values + 0.1 * rng.normal(size=values.shape), {"origin": who}
    table = pd.DataFrame(values).add_prefix("x").assign(**extra)
    settings = {"train.steps": 150, "model.width": 64, "model.dropout": 0, "regularizers": {}}
    if source == "frames":
        run = vf.MultiViewClassifier(0, settings=settings).fit(table, labels).run_
        score = run.metrics["tuning"][0]["validation_accuracy"]
    else:
        table.assign(label=labels).to_csv(tmp_path / "wide.csv", index=False)
        table.iloc[:, :15].assign(label=labels).to_csv(write(tmp_path / "folder/a.csv", ""))
        table.iloc[:, 15:].to_csv(tmp_path / "folder/b.csv")
        np.savez(tmp_path / "npz.npz", a=values, y=labels, **extra)
        run = vf.train(next(tmp_path.glob(f"{source}*")), tmp_path / "run", settings)
        score = run.metrics["test"]["accuracy"]
    assert score < 0.75  # a leak gives over 0.9


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(wide, tmp_path_factory.mktemp("replay"), messy_table(0))


def new_file(path, *rows):
    return write(path, "\n".join(["dose,level,code,sign,flag", *rows]))


def test_a_file_saved_the_other_way_is_not_read_as_thousands(run, tmp_path):
    with pytest.raises(vf.InputError, match="decimals or thousands"):
        run.predict(write(tmp_path / "new.csv", "dose;level;code;sign;flag\n1,761;2;01;+;TRUE"))


def test_an_unseen_code_is_named(run, tmp_path):
    with pytest.warns(vf.InputWarning, match="code has a value that training never saw.*ZZ"):
        run.predict(new_file(tmp_path / "new.csv", "1,2,ZZ,+,TRUE"))


def test_an_empty_row_shifts_no_ids(run, tmp_path):
    path = new_file(tmp_path / "new.csv", "1,2,01,+,TRUE", ",,,,", "3,4,02,-,")
    with pytest.warns(vf.InputWarning, match="1 empty rows"):
        assert list(run.predict_frame(path).index) == ["0", "2"]


def test_every_file_in_a_folder_is_predicted(run, tmp_path):
    for month in ("jan", "feb"):
        new_file(tmp_path / f"new/{month}.csv", "1,2,01,+,TRUE", "3,4,02,-,")
    ids = ["feb.csv:0", "feb.csv:1", "jan.csv:0", "jan.csv:1"]
    assert list(run.predict_frame(tmp_path / "new").index) == ids


def test_odd_columns_that_the_model_does_not_use_are_ignored(run, tmp_path):
    plain = new_file(tmp_path / "plain.csv", *["1.234,2,01,+,TRUE"] * 9)
    odd = ['"1,5",later,a.png', *[f'"{n},5",train,' for n in range(7)], "oops,,"]
    lines = zip(plain.read_text().splitlines(), ["extra,split,scan", *odd], strict=True)
    path = write(tmp_path / "odd.csv", "\n".join(map(",".join, lines)))
    np.testing.assert_array_equal(run.predict_proba(path), run.predict_proba(plain))


def test_a_misspelt_view_is_named(tmp_path):
    run, ((a, b), _) = vf.train(samples.npz(tmp_path), tmp_path / "run", QUICK), samples.blobs()
    np.savez(tmp_path / "new.npz", a=a, bb=b)
    with pytest.warns(vf.InputWarning, match="no such view: bb"):
        run.predict(tmp_path / "new.npz")


def test_a_file_with_no_header_may_lack_its_label(tmp_path):
    (values, _), labels = samples.blobs()
    np.savetxt(tmp_path / "t.csv", np.column_stack([labels, values]))
    run = vf.train(tmp_path / "t.csv", tmp_path / "run", QUICK | {"data.label": "0"})
    np.savetxt(tmp_path / "new.csv", values[:1])
    np.testing.assert_allclose(run.inputs(tmp_path / "new.csv")["features_in"], values[:1], 1e-6)
    assert list(run.classes) == [0, 1, 2]


def test_python_errors_name_no_flags(tmp_path):
    data = samples.npz(tmp_path)
    vf.train(data, tmp_path / "run", QUICK)
    unlabelled = write(tmp_path / "t.csv", "a,b\n1,2\n3,4\n")
    for source, out, name in [(data, "run", "overwrite=True"), (unlabelled, "new", "data.label")]:
        with pytest.raises(vf.InputError, match=name) as caught:
            vf.train(source, tmp_path / out)
        assert not re.search(r" --\w", str(caught.value))
