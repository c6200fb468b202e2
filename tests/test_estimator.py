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


@parametrize_with_checks([vf.MultiViewClassifier(width=16, epochs=25, corrreg=0)])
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
