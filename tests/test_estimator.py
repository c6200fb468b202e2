import pickle

import numpy as np
import pandas as pd
import pytest
import samples
import scipy.sparse as sp
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import viewfuse as vf

(A, B), CODES = samples.blobs(120)
Y = np.array(["x", "y10", "y2"])[CODES]


def quick(**more):
    return vf.MultiViewClassifier(0, width=32, epochs=40, **more)


NOT_REPETITION = "a weight is not a repeated row, since copies are held out together"


@parametrize_with_checks(
    [vf.MultiViewClassifier(), vf.MultiViewClassifier(width=16, epochs=25, corrreg=0)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": NOT_REPETITION
        for form in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_form_of_input_gives_the_same_model():
    expected = quick().fit([A, B], Y).predict_proba([A, B])
    joined = np.hstack([A, B])
    for views, data in [
        (None, {"a": pd.DataFrame(A), "b": sp.csc_matrix(B)}),
        (None, (A.tolist(), B.tolist())),
        ((5, 3), joined),
        ((5, 3), pd.DataFrame(joined)),
    ]:
        np.testing.assert_allclose(
            quick(views=views).fit(data, Y).predict_proba(data), expected, atol=1e-5
        )


def test_a_missing_view_is_none_or_nan():
    model = quick().fit([A, np.where(np.arange(120)[:, None] % 4, B, np.nan)], Y)
    np.testing.assert_array_equal(
        model.predict_proba([A, None]), model.predict_proba([A, B * np.nan])
    )
    assert model.score([A, None], Y) > 0.8 and model.score([None, B], Y) > 0.8
    assert model.contributions([A, None]).tolist() == [[1, 0]] * 120


def test_pipelines_and_searches():
    joined = np.hstack([A, B])
    assert (
        cross_val_score(make_pipeline(StandardScaler(), quick(views=(5, 3))), joined, Y, cv=2).min()
        > 0.9
    )
    search = GridSearchCV(quick(views=(5, 3)), {"corrreg": [0, 2]}, cv=2).fit(joined, Y)
    assert search.best_estimator_.transform(joined).shape == (120, 32)


def test_views_can_be_cut_into_folds():
    views = vf.Views({"a": pd.DataFrame(A), "b": sp.coo_matrix(B), "none": None})
    joined = vf.MultiViewClassifier(0, views=(5, 3)), np.hstack([A, B])
    found, expected = (
        cross_val_score(*pair, Y, cv=3, scoring="neg_log_loss")
        for pair in [(vf.MultiViewClassifier(0), views), joined]
    )
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert vf.Views([["a.png", "b.png"], A[:2]])[[1]].by_name["view1"] == ["b.png"]
    with pytest.raises(vf.InputError, match="different indexes"):
        vf.Views([pd.DataFrame(A), pd.DataFrame(B).iloc[::-1]])


def test_a_model_of_arrays_reads_a_table_by_its_prefixes(tmp_path):
    run = vf.MultiViewClassifier(0).fit([A, B], Y).run_
    parts = [pd.DataFrame(B).add_prefix("view2_"), pd.DataFrame(A).add_prefix("view1_")]
    pd.concat(parts, axis=1).to_csv(tmp_path / "t.csv", index=False)
    found, expected = (run.predict_proba(data) for data in (tmp_path / "t.csv", [A, B]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_views_by_column_names(tmp_path):
    frame = pd.DataFrame(np.hstack([A, B]), columns=[*(f"a{n}" for n in range(5)), "x", "y", "z"])
    expected = vf.MultiViewClassifier(0).fit([A, B], Y).predict_proba([A, B])
    model = vf.MultiViewClassifier(0, views={"first": ["a*"], "second": list("xyz")}).fit(frame, Y)
    model.save(tmp_path / "run")
    assert model.run_.views == ["first", "second"]
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=0.02)
    backwards = frame.iloc[:, ::-1]
    np.testing.assert_allclose(
        vf.load(tmp_path / "run").predict_proba(backwards), model.predict_proba(frame), atol=1e-4
    )
    with pytest.warns(vf.InputWarning, match="one more view, other: y, z"):
        vf.MultiViewClassifier(views=[["a*"], ["x"]]).fit(frame, Y)
    with pytest.raises(vf.InputError, match="no column matches w"):
        vf.MultiViewClassifier(views={"first": ["a*"], "second": ["w"]}).fit(frame, Y)


@pytest.mark.parametrize("network", [{}, {"epochs": 20, "width": 16}], ids=["stack", "fusion"])
def test_weights_decide_between_conflicting_samples(network):
    x, second_half = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) >= 300
    labels = (x[:, 0] > 0) ^ second_half
    for heavy in (False, True):
        weights = np.where(second_half == heavy, 9.0, 1.0)
        model = vf.MultiViewClassifier(0, **network).fit(x, labels, sample_weight=weights)
        assert model.score(x, (x[:, 0] > 0) ^ heavy) > 0.9


def test_a_sample_of_weight_zero_is_left_out():
    is_kept = Y != "x"
    weighted = vf.MultiViewClassifier(0).fit([A, B], Y, sample_weight=is_kept)
    without = vf.MultiViewClassifier(0).fit([A[is_kept], B[is_kept]], Y[is_kept])
    np.testing.assert_array_equal(weighted.predict_proba([A, B]), without.predict_proba([A, B]))


def test_text_columns_and_unseen_categories():
    colours = np.array(["red", "green", "blue", "pink"])[np.where(np.arange(120) % 6, CODES, 3)]
    frame = pd.DataFrame({"colour": colours, "size": A[:, 0] * 0})
    model = quick().fit(frame, Y)
    assert model.score(frame.assign(colour=frame["colour"].str.upper()), Y) == 1
    assert np.isfinite(model.predict_proba(frame.assign(colour="mauve"))).all()


def test_it_saves_pickles_and_leaves_global_state_alone(tmp_path):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        model = quick().fit([A, B], Y)
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
    model.save(tmp_path / "run")
    for copy in (vf.load(tmp_path / "run"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict([A, B]), model.predict([A, B]))


@pytest.mark.parametrize(
    ("data", "cause"),
    [([A, B[:9]], "differ in length"), ([A, np.where(B > 2, np.inf, B)], "infinite.*row")],
)
def test_bad_views_are_explained(data, cause):
    with pytest.raises(ValueError, match=cause):
        quick().fit(data, Y)
