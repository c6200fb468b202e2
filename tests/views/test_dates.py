"""Dates and times as a view, and splits by time."""

import numpy as np
import pandas as pd
import pytest
import samples

import viewfuse as vf
from viewfuse.data import make_split
from viewfuse.settings import DataSettings

MOMENTS = pd.Series(pd.date_range("2019-01-05 00:10", periods=300, freq="77h"))
FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y"),
    *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a, %d %b %Y"),
    *("%Y-%m-%dT%H:%M:%S+02:00", "%Y-%m-%d %H:%M:%S.%fZ", "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M"),
]


def table(dates, labels=None):
    labels = np.random.default_rng(0).integers(2, size=len(dates)) if labels is None else labels
    return pd.DataFrame({"seen": dates, "x": np.arange(len(dates)) % 5, "label": labels})


@pytest.mark.parametrize("form", FORMATS)
def test_a_date_is_read_in_any_usual_form(tmp_path, form):
    table(MOMENTS.dt.strftime(form)).to_csv(tmp_path / "t.csv", index=False)
    expected = MOMENTS if "%M" in form else MOMENTS.dt.floor("D")
    np.testing.assert_array_equal(
        samples.prepared(tmp_path / "t.csv").views["seen"].values, expected
    )


def test_an_unclear_order_is_asked_for_and_a_settled_one_is_replayed(tmp_path):
    unclear = table(MOMENTS[MOMENTS.dt.day <= 12].dt.strftime("%d/%m/%Y").tolist())
    with pytest.raises(vf.InputError, match=r"data\.day_first"):
        samples.prepared(unclear)
    assert (
        str(samples.prepared(unclear, day_first=True).views["seen"].values[0])[:10] == "2019-01-05"
    )
    run = vf.train(table(MOMENTS.dt.strftime("%d/%m/%Y")), tmp_path / "run")
    days = run.inputs(pd.DataFrame({"seen": ["02/01/1970", "1970-01-03", None], "x": 0}))["seen"]
    np.testing.assert_array_equal(days[:, 0], [1, 2, np.nan])
    with pytest.raises(vf.InputError, match=r"day first.*row 1 holds '01/13/2020'"):
        run.predict(pd.DataFrame({"seen": ["01/13/2020"], "x": 0}))


def test_versions_are_not_dates():
    versions = [f"{n % 3 + 1}.{n % 5 + 1}.{n % 4 + 10}" for n in range(300)]
    assert "seen" not in samples.prepared(table(versions), keep=["seen"]).views


@pytest.mark.parametrize(
    "rule",
    [lambda t: t.day_of_week >= 5, lambda t: t.hour < 8, lambda t: t.month.isin([6, 7, 8])],
    ids=["weekend", "night", "summer"],
)
def test_cycles_carry_over_to_later_dates(rule):
    later = MOMENTS + pd.Timedelta(days=1001, hours=3)
    model = vf.MultiViewClassifier(0).fit(MOMENTS, rule(MOMENTS.dt))
    assert model.score(later, rule(later.dt)) > 0.9


def test_labels_in_blocks_are_noted_and_a_split_by_time_shows_them(tmp_path):
    moments = pd.Series(pd.date_range("2020-01-01", periods=600, freq="29h"))
    data = table(moments, np.random.default_rng(1).permutation(20).repeat(30) % 2)
    data = data.sample(frac=1, random_state=0).reset_index(drop=True)
    with pytest.warns(vf.InputWarning, match="blocks of time by seen"):
        samples.prepared(data)
    assert not any("blocks" in note for note in samples.prepared(table(moments)).notes)
    train, validation, test = make_split(samples.prepared(data, split_by="Seen"), DataSettings(), 0)
    assert len(test) == 120
    assert data["seen"][test].min() > data["seen"][np.r_[train, validation]].max()
    with pytest.raises(vf.InputError, match="its dates are: seen"):
        samples.prepared(data, split_by="x")


def test_a_split_by_time_leaves_out_the_earlier_samples_of_tested_groups():
    data = table(MOMENTS).assign(patient=[f"p{n}" for n in np.arange(300) // 2 % 130])
    train, validation, test = make_split(samples.prepared(data, split_by="seen"), DataSettings(), 0)
    assert list(test) == list(range(240, 300))
    assert sorted(np.r_[train, validation]) == list(range(40, 240))


def test_dates_that_could_mean_something_else_are_refused(tmp_path):
    with pytest.raises(vf.InputError, match="year is unclear"):
        samples.prepared(table(MOMENTS.dt.strftime("%y-%m-%d")))
    run = vf.train(table(MOMENTS.dt.strftime("%m/%d/%Y")), tmp_path / "run")
    with pytest.raises(vf.InputError, match="had the month first"):
        run.predict(pd.DataFrame({"seen": ["10.03.2024"], "x": 0}))
