"""Values are read rightly, and nothing vanishes unsaid."""

import numpy as np
import pandas as pd
import pytest
import samples
from samples import QUICK, prepared, write
from scipy.io import savemat

import viewfuse as vf
from viewfuse.formats import csv
from viewfuse.formats.numbers import parse_number
from viewfuse.loading import read

RNG = np.random.default_rng(0)


def table(tmp_path, header, rows, name="t.csv"):
    return write(tmp_path / name, "\n".join([header, *rows]) + "\n")


def column(dataset, title):
    return next(data.values[title] for data in dataset.views.values() if title in data.titles)


def accuracy(tmp_path, frame):
    frame.to_csv(tmp_path / "t.csv", index=False)
    settings = QUICK | {"train.steps": 120, "regularizers": {}}
    return vf.train(tmp_path / "t.csv", tmp_path / "run", settings).metrics["test"]["accuracy"]


@pytest.mark.parametrize(
    ("cell", "decimal", "number"),
    [
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("0,125", ".", 0.125),
        ("1.250,5", ".", 1250.5),
        ("1,23,456.5", ",", 123456.5),
        ("1\u202f250,5 €", ",", 1250.5),
        ("1'250.5", ".", 1250.5),
        ("-$3.50", ".", -3.5),
        ("(2.25)", ".", -2.25),
        ("\u22121,5E-2", ",", -0.015),
        ("<= 0.01", ".", 0.01),
        ("25.02.2024", ",", None),
        ("5-10", ".", None),
    ],
)
def test_a_number_as_people_write_it(cell, decimal, number):
    assert parse_number(cell, decimal) == number


def test_dates_have_no_say_in_the_decimal_mark(tmp_path):
    rows = [f"1.{n}75,{n + 10}.02.2024,{'ab'[n % 2]}" for n in range(10)]
    assert column(prepared(table(tmp_path, "x,day,label", rows)), "x")[3] == 1.375


@pytest.mark.parametrize("late", ["1.250,5", "36,5"])
def test_a_late_cell_is_part_of_the_whole_column(tmp_path, monkeypatch, late):
    monkeypatch.setattr(csv, "CHUNK_CELLS", 300)
    rows = [f"1,{n + 234};7;{'ab'[n % 2]}" for n in range(400)]
    dataset = prepared(table(tmp_path, "x;y;label", [*rows, f"{late};1.200;a"]))
    assert (column(dataset, "x")[0], column(dataset, "y")[400]) == (1.234, 1200)


def test_a_column_may_keep_its_own_decimal_mark(tmp_path):
    rows = [f"{n}.25;{n}.5;{n % 2 * 900 + 1},{n}5;{['low', 'high'][n % 2]}" for n in range(60)]
    run = vf.train(table(tmp_path, "a;b;c;label", rows), tmp_path / "run", QUICK)
    new = table(tmp_path, "a;b;c", ["1.250;2;1,234"], "new.csv")
    np.testing.assert_allclose(run.inputs(new)["features_in"], [[1.25, 2, 1.234]])


@pytest.mark.parametrize("signs", [("+", "-"), ("yes", ""), ("EU", "NA"), ("1", "")], ids=str)
@pytest.mark.parametrize("alone", [False, True])
def test_what_looks_like_a_gap_may_be_the_signal(tmp_path, signs, alone):
    labels = np.arange(200) % 2
    marks = np.array(signs)[np.where(np.arange(200) % 25 == 0, 1 - labels, labels)]
    frame = pd.DataFrame({"mark": marks, "label": labels})
    assert accuracy(tmp_path, frame if alone else frame.assign(z=RNG.normal(size=200))) > 0.85


def test_a_title_is_only_a_hint(tmp_path):
    rows = [f"{n % 7}.5,{'xyz'[n % 3]},{'uvw'[n // 3 % 3]},{'ab'[n % 2]}" for n in range(60)]
    dataset = prepared(table(tmp_path, "Index,Class Name,subset,label", rows))
    assert dataset.views["features"].titles == ["Index", "Class Name", "subset"]


def test_a_large_offset_costs_no_precision(tmp_path):
    labels = np.arange(200) % 2
    when = 1_700_000_000_000 + 10 * labels + RNG.integers(8, size=200)
    frame = pd.DataFrame({"z": RNG.normal(size=200), "when": when, "label": labels})
    assert accuracy(tmp_path, frame) > 0.95


@pytest.mark.parametrize("rows", [[4], list(range(0, 200, 7))], ids=["one row", "many rows"])
def test_a_code_for_missing_does_not_flatten_the_rest(tmp_path, rows):
    (values, _), labels = samples.blobs(200, apart=4)
    values[rows] = -9999
    frame = pd.DataFrame(values).add_prefix("x").assign(label=labels)
    with pytest.warns(vf.InputWarning, match=r"wild values.*x0"):
        assert accuracy(tmp_path, frame) > 0.8


def test_a_value_beyond_a_limit_is_that_limit(tmp_path):
    rows = [f"{cell},{'ab'[n % 2]}" for n, cell in enumerate(["<0.01", "0.5", "0.7", "> 9", "2"])]
    with pytest.warns(vf.InputWarning, match="limit, in x"):
        assert list(column(prepared(table(tmp_path, "x,label", rows)), "x")) == [
            0.01,
            0.5,
            0.7,
            9,
            2,
        ]
    rows = ["<=50,a", ">50,b", ">50,a"]
    assert list(column(prepared(table(tmp_path, "x,label", rows)), "x")) == ["<=50", ">50", ">50"]


@pytest.mark.parametrize(
    ("labels", "classes", "note"),
    [
        (["sick", "Sick", "sick", "well ", "?"], ["sick", "well"], "Sick as sick"),
        (["AA", "Aa", "aa", "AA"], ["AA", "Aa", "aa"], ""),
        (["a", "a;b", "b", "a;c", "c"], ["a", "a;b", "a;c", "b", "c"], "lists of tags"),
        ([*range(15, 30)], list(map(str, range(15, 30))), "a score"),
        ([*range(15)] * 3, list(map(str, range(15))), ""),
    ],
)
def test_labels(tmp_path, labels, classes, note):
    rows = [f"{RNG.normal()},{label}" for label in labels]
    dataset = prepared(table(tmp_path, "x,label", rows))
    assert dataset.classes == classes
    assert note in " ".join(dataset.notes) and bool(note) == bool(dataset.notes)


def test_exact_labels(tmp_path):
    path = table(tmp_path, "x,label", ["0.1,NA", "0.2,eu", "0.3,EU"])
    assert prepared(path, exact_labels=True).classes == ["EU", "eu", "NA"]


def test_a_label_may_be_named_by_number(tmp_path):
    path = write(tmp_path / "t.csv", "".join(f"{n % 3},0,{n * n % 17}\n" for n in range(1, 31)))
    dataset = prepared(path, label="0")
    assert (len(dataset), dataset.classes) == (30, ["0", "1", "2"])


@pytest.mark.parametrize(
    "cells", [['"Big box', 'Pipe 12"'], ['"Big box', "x"]], ids=["shut", "open"]
)
def test_a_stray_quote_swallows_no_rows(tmp_path, cells):
    names = [cells[0] if n == 3 else cells[1] if n == 9 else "item" for n in range(15)]
    rows = [f"{'ab'[n % 2]}\t{name}\t0.{n}" for n, name in enumerate(names)]
    assert len(prepared(table(tmp_path, "label\tname\tw", rows, "t.tsv"))) == 15


def test_a_quoted_cell_may_span_lines(tmp_path):
    rows = ['a,"one, two,\nthree",0.5', 'b,"four\nfive",0.7', "a,six,0.1"]
    assert len(prepared(table(tmp_path, "label,text,w", rows))) == 3


def test_other_separators_inside_cells(tmp_path):
    rows = [f"{'ab'[n % 2]},Kid's {n % 3} | blue; red,0.{n}" for n in range(9)]
    assert prepared(table(tmp_path, "label,name,w", rows)).views["features"].titles == ["name", "w"]
    photos = sorted(
        path.relative_to(tmp_path) for path in samples.photos(tmp_path, 6).rglob("*.png")
    )
    listing = write(tmp_path / "list.txt", "".join(f"{x} {n // 2}\n" for n, x in enumerate(photos)))
    assert prepared(listing).classes == ["0", "1", "2"]
    rows = [f"{photos[n]};{photos[n + 1]},{n}" for n in (0, 2, 4)]
    assert prepared(table(tmp_path, "images,label", rows)).views["images"].kind == "ring"


@pytest.mark.parametrize("cells", [["1,5", "2,25", "3"], ["not sure", "very sure", "not sure"]])
def test_a_table_of_one_column_is_not_cut(tmp_path, cells):
    table(tmp_path, "x", cells, "one.csv")
    table(tmp_path, "z;label", ["0,5;a", "0,7;b", "0,1;a"], "two.csv")
    assert list(prepared(tmp_path).views["one"].values["x"]) in ([1.5, 2.25, 3], cells)


def test_lines_may_be_very_long(tmp_path):
    frame = pd.DataFrame(RNG.integers(9, size=(4, 7000))).add_prefix("a_long_name_of_a_gene_")
    frame.assign(label=list("abab")).to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_array_equal(prepared(tmp_path / "t.csv").views["features"].values, frame)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_COLUMNS"])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(csv, limit, 2)
    with pytest.raises(vf.InputError, match=r"t\.csv.*limit"):
        prepared(table(tmp_path, "x,y,label", ["1,2,a", "3,4,b"]))


def test_an_empty_column_is_left_out_aloud(tmp_path):
    with pytest.warns(vf.InputWarning, match="empty: notes, more"):
        dataset = prepared(table(tmp_path, "x,label,notes,more", ["0.1,a,,NA", "0.2,b,,NA"]))
    assert dataset.views["features"].titles == ["x"]


@pytest.mark.parametrize("titles", [("eid", "eid"), ("accno", "accno"), ("who", "person_nr")])
def test_tables_are_joined_on_whatever_they_share(tmp_path, titles):
    ids = RNG.choice(9000, 40, replace=False)
    first = pd.DataFrame({"x": ids / 7, titles[0]: ids, "label": ids % 2})
    first.to_csv(tmp_path / "a.csv")  # with pandas' row numbers, which are no key
    second = pd.DataFrame({titles[1]: [f"{n:05}" for n in ids[::-1]], "z": ids[::-1] / 7})
    second.to_csv(tmp_path / "b.csv")
    dataset = prepared(tmp_path)
    np.testing.assert_allclose(column(dataset, "x"), column(dataset, "z"))
    assert [data.titles for data in dataset.views.values()] == [["x"], ["z"]]


def test_tables_of_the_same_columns_are_parts_of_one(tmp_path):
    for month in range(3):
        rows = [f"s{month}{n},{RNG.normal()},{'ab'[n % 2]}" for n in range(4)]
        table(tmp_path, "id,x,label", rows, f"month{month}.csv")
    assert len(prepared(tmp_path).views["features"]) == 12


def test_a_table_beside_numbered_images_is_not_joined_on_its_row_numbers(tmp_path):
    for number in range(1, 7):
        samples.save(samples.photo(RNG, number), tmp_path / f"{number}.png")
    rows = [f"{row},{n},{'ab'[n % 2]}" for row, n in enumerate([2, 1, 4, 3, 6, 5], 1)]
    table(tmp_path, ",picture,label", rows)
    assert list(prepared(tmp_path).labels) == list("bababa")


def test_a_shared_unit_is_read_and_replayed(tmp_path):
    rows = [f"{60 + n * 7 % 31} kg,{'ab'[n % 2]}" for n in range(40)]
    run = vf.train(table(tmp_path, "mass,label", rows), tmp_path / "run", QUICK)
    assert run.inputs(table(tmp_path, "mass", ["72kg"], "new.csv"))["features_in"] == [[72]]
    with pytest.raises(vf.InputError, match="150 lb"):
        run.predict(table(tmp_path, "mass", ["150 lb"], "new.csv"))


def test_frames_are_joined_on_a_column_of_ids():
    (a, b), labels = samples.blobs()
    ids = [f"p{n}" for n in range(90)]
    a, b = (pd.DataFrame(x).add_prefix("x").assign(sample_id=ids) for x in (a, b))
    fitted = vf.MultiViewClassifier(0, settings=QUICK).fit([a, b], labels)
    found = fitted.run_.predict_frame([a[:2], b[2:0:-1].reset_index(drop=True)])
    assert list(found.index) == ["p0", "p1", "p2"]
    np.testing.assert_allclose(
        found.filter(like="p_").iloc[1], fitted.predict_proba([a, b])[1], atol=1e-6
    )


def test_frames_are_joined_by_index():
    (a, b), labels = samples.blobs()
    ids = pd.Index([f"p{n}" for n in range(90)])
    a, b, labels = pd.DataFrame(a, ids), pd.DataFrame(b, ids), pd.Series(labels, ids)
    shuffled = [x.sample(frac=1, random_state=n) for n, x in enumerate([b, labels])]
    expected = vf.MultiViewClassifier(0, settings=QUICK).fit([a, b], labels).predict_proba([a, b])
    with pytest.warns(vf.InputWarning, match="joined by index"):
        found = vf.MultiViewClassifier(0, settings=QUICK).fit([a, shuffled[0]], shuffled[1])
    np.testing.assert_allclose(found.predict_proba([a, shuffled[0]]), expected)


def test_titles_that_differ_only_in_case_are_two_columns(tmp_path):
    frame = pd.DataFrame({"T": RNG.normal(size=30), "t": RNG.normal(size=30)})
    frame.assign(label=np.arange(30) % 2).to_csv(tmp_path / "t.csv", index=False)
    frame[["t", "T"]].to_csv(tmp_path / "new.csv", index=False)
    run = vf.train(tmp_path / "t.csv", tmp_path / "run", QUICK)
    for new in (tmp_path / "new.csv", frame[["t", "T"]]):
        np.testing.assert_allclose(run.inputs(new)["features_in"], frame, rtol=1e-6)


def test_a_long_table_is_refused_with_the_cause(tmp_path):
    rows = [f"s{n},{'ab'[n % 2]},g{g},{RNG.normal()}" for g in range(4) for n in range(30)]
    path = table(tmp_path, "sample,label,gene,value", rows)
    with pytest.raises(vf.InputError, match=r"long table.*Pivot"):
        prepared(path)
    assert len(prepared(path, group="sample")) == 120


def test_a_table_beside_the_images_adds_its_features(tmp_path):
    for number in range(6):
        samples.save(samples.photo(RNG, number), tmp_path / f"data/images/pic{number}.jpg")
    rows = [f"{20 + n * n % 5},pic{n},{'ab'[n % 2]}" for n in reversed(range(7))]
    table(tmp_path, "age,image_name,label", rows, "data/labels.csv")
    with pytest.warns(vf.InputWarning, match="1 rows name no file: pic6"):
        dataset = prepared(tmp_path / "data")
    assert list(dataset.views) == ["image", "features"]
    assert list(column(dataset, "age")) == [20 + n * n % 5 for n in range(6)]


@pytest.mark.parametrize(
    "extra",
    [{"order_train": np.ones((6, 5)), "order_test": np.ones((6, 5))}, {"about": "a study"}],
    ids=["stray splits", "text"],
)
def test_other_variables_in_a_matlab_file_are_left_out_aloud(tmp_path, extra):
    (a, _), labels = samples.blobs(12)
    square = RNG.normal(size=(12, 12))
    savemat(tmp_path / "d.mat", {"a": a.T, "b": square, "y": labels} | extra)
    with pytest.warns(vf.InputWarning, match="Left out"):
        np.testing.assert_array_equal(prepared(tmp_path / "d.mat").views["b"].values, square.T)


def test_inspect_shows_each_columns_use_in_a_few_lines(tmp_path, cli):
    frame = pd.DataFrame(RNG.normal(size=(40, 300))).add_prefix("g")
    frame = frame.assign(label=np.arange(40) % 2, again=np.arange(40) % 2, donor=np.arange(40) // 4)
    frame.to_csv(tmp_path / "t.csv", index_label="id")
    lines = cli("inspect", "t.csv").out.splitlines()
    for words in (
        ["g0", "and 296 more", "numbers in features", "data.ignore"],
        ["again", "unused", "copy of the label", "data.keep"],
        ["donor", "group", "data.group"],
    ):
        assert any(all(word in line for word in words) for line in lines)
    assert len(lines) < 20


@pytest.mark.parametrize("corner", ["", "Units"])
def test_a_row_of_units_under_the_titles_is_no_sample(tmp_path, corner):
    rows = [f"P{n},{n}.5,{'<0.1' if n == 3 else n % 7},{'ab'[n % 2]}" for n in range(30)]
    plain = read(samples.write(tmp_path / "a.csv", "\n".join(["id,IL6,TNF,label", *rows])))
    lines = ["Plate export", "id,IL6,TNF,label", f"{corner},pg/mL,%,", *rows]
    found = read(samples.write(tmp_path / "b.csv", "\n".join(lines)))
    assert list(found.names) == list(plain.names) and "a row of units" in found.notes[0]
    pd.testing.assert_frame_equal(*(next(iter(x.views.values())).values for x in (found, plain)))


def test_means_below_a_table_are_no_samples_and_more_words_can_mean_missing(tmp_path):
    rows = [f"P{n},{n % 2 + n / 50},{'N.D.' if n == 3 else n % 7},{'ab'[n % 2]}" for n in range(40)]
    lines = ["id,IL6,TNF,label", *rows, ",,,", "Mean,0.9,3.1,", "St. dev.,0.5,2,"]
    data = samples.write(tmp_path / "d.csv", "\n".join(lines))
    with pytest.raises(vf.InputError, match=r"N\.D\..*data\.missing"):
        vf.train(data, tmp_path / "run")
    vf.train(data, tmp_path / "run", {"data.missing": ["n.d."], "folds": 0})
    found = vf.load(tmp_path / "run").predict_frame(data)
    blank = samples.write(tmp_path / "b.csv", "\n".join(lines[:41]).replace("N.D.", ""))
    pd.testing.assert_frame_equal(found, vf.load(tmp_path / "run").predict_frame(blank))
