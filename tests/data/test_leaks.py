"""With random labels nothing can be learned, so whatever would score well is a leak."""

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image
from samples import QUICK, prepared

import viewfuse as vf
from viewfuse.data import group_codes, make_split
from viewfuse.learners.network import learner
from viewfuse.settings import DataSettings

RNG = np.random.default_rng(0)


def noise(count, width=4):
    return pd.DataFrame(RNG.normal(size=(count, width))).add_prefix("x")


def visits(people=40, each=4):
    """Each person has a random label, and rows that are nearly alike."""
    who = np.repeat(RNG.permutation(people), each)
    table = noise(people).iloc[who].reset_index(drop=True) + 0.1 * noise(len(who))
    return table.assign(label=RNG.integers(2, size=people)[who]), who


def checked(tmp_path, table, **settings):
    table.to_csv(tmp_path / "t.csv", index=False)
    return prepared(tmp_path / "t.csv", **settings)


def features(dataset):
    return [title for data in dataset.views.values() for title in data.titles]


def stays_whole(dataset, who):
    sides = [set(who[rows]) for rows in make_split(dataset, DataSettings(), 0)]
    return sum(map(len, sides)) == len(set(who))


@pytest.mark.parametrize("title", ["donor", "animal", "speaker", "PTID", "id", "Proband", "x9"])
@pytest.mark.parametrize("spelling", ["codes", "numbers", "names", "mixed case"])
def test_a_repeating_identifier_is_a_group(tmp_path, title, spelling):
    table, who = visits()
    names = [f"{'bcdfghjklm'[n % 10]}{'aeio'[n // 10]}n" for n in who]
    codes = [f"m{n:02}" for n in who]
    mixed = [code.upper() if row % 2 else code for row, code in enumerate(codes)]
    cells = {"codes": codes, "numbers": who + 100, "names": names, "mixed case": mixed}[spelling]
    with pytest.warns(vf.InputWarning, match=f"same value of {title}"):
        dataset = checked(tmp_path, table.assign(**{title: cells}))
    assert stays_whole(dataset, who) and features(dataset) == ["x0", "x1", "x2", "x3"]


def test_a_treatment_group_does_not_displace_the_subjects(tmp_path):
    table, who = visits()
    dataset = checked(tmp_path, table.assign(subject=who, group=["t1", "t2"] * 80))
    assert stays_whole(dataset, who) and "group" in features(dataset)


def test_a_guessed_group_across_the_own_split_is_refused_only_if_it_leaks(tmp_path):
    table, who = visits()
    table = table.assign(speaker=who, split=["train", "train", "train", "test"] * 40)
    with pytest.raises(vf.InputError, match="speaker looks like a group"):
        checked(tmp_path, table)
    dataset = checked(tmp_path, table.assign(label=RNG.integers(2, size=160)))
    assert len(make_split(dataset, DataSettings(), 0).test) == 40


def test_true_features_raise_no_alarm(tmp_path):
    age, city = RNG.integers(18, 90, size=300), RNG.integers(30, size=300)
    labels = (age > 50).astype(int)
    table = noise(300).assign(
        age=age,
        city=[f"Town {n}" for n in city],
        income=RNG.choice(10**6, 300, replace=False),
        test=np.where(np.arange(300) % 25, labels, 1 - labels),
        product=[f"{'AB'[label]}{n % 3}" for n, label in enumerate(labels)],
        kind=np.array(list("abcdefghijkl"))[age % 6 + 6 * labels],
        store_id=RNG.integers(12, size=300),
        day=pd.to_datetime(RNG.integers(200, size=300), unit="D").astype(str),
    )
    dataset = checked(tmp_path, table.assign(label=labels))
    assert [*features(dataset), "day"] == list(table) and "day" in dataset.views
    assert (dataset.groups, dataset.notes) == (None, [])


def test_rows_that_recur_by_chance_are_no_copies(tmp_path):
    table = pd.DataFrame(RNG.integers(3, size=(300, 4)), columns=["a", "b", "c", "label"])
    assert len(set(group_codes(checked(tmp_path, table)))) == 300


def test_copies_of_held_out_rows_are_not_trained_on(tmp_path):
    table = noise(40).assign(label=np.arange(40) % 2, split="train")
    with pytest.warns(vf.InputWarning, match="10 samples are copies of held-out"):
        dataset = checked(tmp_path, pd.concat([table, table[:10].assign(split="test")]))
    split = make_split(dataset, DataSettings(), 0)
    assert (split.development.min(), len(split.test)) == (10, 10)


@pytest.mark.parametrize("suffixes", [(".png", ".bmp"), (".jpg", ".png")])
def test_the_same_pixels_in_two_files_stay_together(tmp_path, suffixes):
    for path in list(samples.photos(tmp_path, 18, suffixes[0]).rglob(f"*{suffixes[0]}")):
        Image.open(path).save(path.with_suffix(suffixes[1]))
    dataset = prepared(tmp_path)
    assert stays_whole(dataset, np.array([name[:-4] for name in dataset.names]))


@pytest.mark.parametrize("pattern", ["{c}/p{p}/{n}.png", "p{p}/{n}.png"])
def test_patients_folders_are_groups_beside_a_table_of_labels(tmp_path, pattern):
    rows = []
    for patient, number in np.ndindex(20, 3):
        name = pattern.format(c="ab"[patient % 2], p=patient, n=f"{patient}x{number}x")
        samples.save(samples.photo(RNG, 0, 8), tmp_path / name)
        rows.append((name, "ab"[patient % 2]))
    pd.DataFrame(rows, columns=["file", "label"]).to_csv(tmp_path / "labels.csv", index=False)
    for source in (tmp_path, tmp_path / "labels.csv"):
        assert len(set(prepared(source).groups)) == 20


LABELS = np.arange(120) % 3
COPIES = {
    "other words, with a gap": {"status": [None, *np.array(["U", "V", "W"])[LABELS[1:]]]},
    "with a slip": {"status": [1, *LABELS[1:]]},
    "shifted": {"next": LABELS + 1},
    "one-hot": {f"is{n}": n == LABELS for n in range(3)},
    "sorted ids with a gap": {"serial": np.delete(np.arange(1000, 1121), 50)},
    "ids with one twice": {"entry": np.r_[1000, 1000:1119]},
    "in mixed case": {"result": [x.upper() if n % 9 else x for n, x in enumerate("uvw" * 40)]},
}


@pytest.mark.parametrize("kind", COPIES)
def test_ids_and_copies_of_the_label_are_left_out_unless_kept(tmp_path, kind):
    table = noise(120).assign(**COPIES[kind], label=LABELS)
    with pytest.warns(vf.InputWarning, match="data.keep"):
        assert features(checked(tmp_path, table)) == ["x0", "x1", "x2", "x3"]
    kept = checked(tmp_path, table, keep=list(COPIES[kind]))
    assert sorted(features(kept)) == sorted(table.columns[:-1])


def test_rising_numbers_leak_only_where_the_rows_are_sorted_by_class(tmp_path):
    table = noise(120).assign(time=np.cumsum(RNG.exponential(50, 120)))
    assert "time" in features(checked(tmp_path, table.assign(label=LABELS)))
    assert "time" not in features(checked(tmp_path, table.assign(label=np.sort(LABELS))))


def test_age_bands_are_no_groups(tmp_path):
    bands = RNG.choice(["18-24", "25-34", "35-44", "45-54", "55+"], 120)
    with pytest.warns(vf.InputWarning, match="group is a feature"):
        assert checked(tmp_path, noise(120).assign(group=bands, label=LABELS)).groups is None


def test_copies_of_the_label_among_arrays(tmp_path):
    inside = np.column_stack([noise(120), LABELS])
    np.savez(tmp_path / "d.npz", a=inside, y_onehot=np.eye(3)[LABELS], more=LABELS + 1, y=LABELS)
    run = vf.train(tmp_path / "d.npz", tmp_path / "run", QUICK)
    assert run.views == ["a"]
    flipped = np.column_stack([inside[:, :4], 2 - LABELS])
    np.testing.assert_array_equal(run.predict_proba(inside), run.predict_proba(flipped))


def test_a_column_that_the_test_split_lacks_is_left_out(tmp_path):
    noise(30).assign(label=LABELS[:30], outcome=noise(30)["x0"]).to_csv(tmp_path / "train.csv")
    noise(9).assign(label=LABELS[:9]).to_csv(tmp_path / "test.csv")
    with pytest.warns(vf.InputWarning, match="test split lacks it: outcome"):
        assert features(prepared(tmp_path)) == ["x0", "x1", "x2", "x3"]


@pytest.mark.parametrize("key", ["ignore", "keep"])
def test_a_misspelt_column_is_an_error(tmp_path, key):
    with pytest.raises(vf.InputError, match=rf"x00 \(data.{key}\)"):
        checked(tmp_path, noise(30).assign(label=LABELS[:30]), **{key: ["x1", "x00"]})


def test_the_estimator_obeys_the_data_settings():
    table, who = visits()
    settings = {"data.ignore": ["x3"], "data.views": {"first": ["x0"]}, "data.group": "who"}
    frame = table.drop(columns="label").assign(who=who)
    fitted = vf.MultiViewClassifier(settings=QUICK | settings).fit(frame, table["label"])
    assert [view.titles for view in fitted.run_.classifier.views] == [["x0"], ["x1", "x2"]]
    expected = fitted.predict_proba(frame)
    np.testing.assert_array_equal(fitted.predict_proba(frame.assign(x3=9.0)), expected)
    with pytest.raises(vf.InputError, match=r"data\.ignore"):
        vf.MultiViewClassifier(settings={"data.ignore": ["x9"]}).fit(frame, table["label"])


def test_evaluate_counts_the_rows_that_were_trained_on(tmp_path):
    table = noise(100).assign(label=LABELS[:100])
    table.to_csv(tmp_path / "t.csv", index=False)
    vf.train(tmp_path / "t.csv", tmp_path / "run", QUICK)
    run, fresh = vf.load(tmp_path / "run"), noise(50).assign(label=LABELS[:50])
    trained = 100 - run.metrics["samples"]["test"]
    pd.concat([table, fresh]).sort_values("x0").iloc[:, ::-1].to_csv(tmp_path / "new.csv", sep=";")
    with pytest.warns(vf.InputWarning, match=f"{trained} of these 150 samples were trained on"):
        run.evaluate(tmp_path / "new.csv")
    fresh.to_csv(tmp_path / "new.csv")
    assert "warning" not in run.evaluate(tmp_path / "new.csv")


def test_each_fold_chooses_its_encoder_without_its_test_rows(tmp_path, monkeypatch):
    seen = []

    def choose(context, settings, split):
        seen.append(split)
        return settings.updated({"model.name": "cnn"})

    monkeypatch.setattr(learner, "choose_encoder", choose)
    vf.train(samples.photos(tmp_path / "d"), tmp_path / "run", {"folds": 2, "train.steps": 2})
    tested = [set(range(36)) - set(split.development) for split in seen[:2]]
    assert sorted([*tested[0], *tested[1]]) == list(range(36))


def sentences(count):
    return np.array([" ".join(f"w{n}x" for n in RNG.integers(500, size=14)) for _ in range(count)])


@pytest.mark.parametrize("kind", ["birthday", "sentence", "history"])
def test_dates_and_texts_that_repeat_per_patient_make_groups(tmp_path, kind):
    patients = np.arange(240) // 8
    column = {
        "birthday": pd.to_datetime(RNG.choice(20_000, 30, replace=False), unit="D")[patients],
        "sentence": sentences(30)[patients],
        "history": [f"{text} seen {n}" for n, text in enumerate(sentences(30)[patients])],
    }[kind]
    labels = RNG.permutation(30)[patients] % 2
    table = noise(240).assign(about=column, label=labels)
    assert len(set(checked(tmp_path, table).groups)) == 30
    assert checked(tmp_path, table, keep=["about"]).groups is None


@pytest.mark.parametrize("kind", ["date", "text", "number", "path"])
def test_what_only_one_class_has_is_left_out(tmp_path, kind):
    labels = RNG.integers(2, size=200)
    column = {
        "date": pd.Series(pd.date_range("2020-01-01", periods=200)).where(labels == 1),
        "text": pd.Series(sentences(200)).where(labels == 1),
        "number": pd.Series(RNG.normal(size=200)).where(labels == 1),
        "path": [f"/data/scans/class{label}/scan_{n}.dcm" for n, label in enumerate(labels)],
    }[kind]
    dataset = checked(tmp_path, noise(200).assign(After=column, label=labels))
    assert list(dataset.views) == ["features"] and "After" not in features(dataset)
    assert any("After" in note for note in dataset.notes)
