import shutil

import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

from viewfuse import InputError
from viewfuse.data.dataset import Dataset, texts
from viewfuse.data.splits import make_folds, make_split
from viewfuse.data.view_data import ViewData
from viewfuse.settings import DataSettings

OPTIONS = DataSettings()
sizes = st.lists(st.integers(2, 60), min_size=2, max_size=8)


def dataset(labels, **more):
    more = {key: texts(values) for key, values in more.items()}
    return Dataset(
        "d", {"x": ViewData("features", np.zeros((len(labels), 1)))}, texts(labels), **more
    )


@given(sizes, st.integers(0, 99))
def test_a_stratified_fifth_is_held_out_and_every_class_is_on_both_sides(sizes, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    split = make_split(dataset(labels), OPTIONS, seed)
    assert sorted(np.concatenate(split)) == list(range(len(labels)))
    assert set(labels[split.train]) == set(labels[split.test]) == set(labels)
    assert np.abs(np.bincount(labels[split.test]) - np.array(sizes) / 5).max() <= 1


@given(sizes, st.integers(0, 99))
def test_a_group_stays_on_one_side_and_folds_test_everything_once(sizes, seed):
    labels = np.repeat(range(len(sizes)), np.array(sizes) + 6)
    groups = np.random.default_rng(seed).permutation(len(labels)) // 3
    data = dataset(labels, groups=groups)
    folds = make_folds(data, 3, OPTIONS, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(labels)))
    for split in (make_split(data, OPTIONS, seed), *folds):
        assert sum(len(set(groups[rows])) for rows in split) == len(set(groups))


def test_a_group_on_both_sides_of_the_own_split_is_refused():
    data = dataset("abab", groups="1122", splits=["train", "train", "train", "test"])
    with pytest.raises(InputError, match="groups 2"):
        make_split(data, OPTIONS, 0)


def test_copies_of_a_file_stay_together(tmp_path):
    for path in list(samples.photos(tmp_path).rglob("*.png")):
        shutil.copy(path, path.with_stem(path.stem + " copy"))
    data = samples.prepared(tmp_path)
    digests = np.array(data.views["image"].digests)
    assert sum(len(set(digests[rows])) for rows in make_split(data, OPTIONS, 0)) == 36
