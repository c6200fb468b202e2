"""The papers' data sets: small files in their layouts, and the real files where they are."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import samples

from viewfuse import InputError
from viewfuse.loading import ReadRequest
from viewfuse.loading.rgbd_sets import SUN_CLASSES, sun_splits, washington_trials
from viewfuse.loading.sources import read
from viewfuse.settings import DataSettings, Settings
from viewfuse.views.depth import read_depth
from viewfuse.workflows.prepare import checked


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar(tmp_path, hundred, binary):
    dataset = read(samples.cifar(tmp_path / "cifar", hundred, binary).parent)
    np.testing.assert_array_equal(dataset.views["image"].values[-30:], samples.stack(30)[0])
    assert list(dataset.labels[:3]) == samples.CLASSES and (dataset.splits == "test").sum() == 30


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("protocol", [2, 4])
def test_cifar_saved_again_by_python_3(tmp_path, order, protocol):
    whole = read(samples.cifar(tmp_path, binary=False)).views["image"].values
    for path in tmp_path.glob("*_batch*"):
        batch = pickle.loads(path.read_bytes(), encoding="latin1")
        batch["data"] = np.asarray(batch["data"], order=order)
        path.write_bytes(pickle.dumps(batch, protocol))
    np.testing.assert_array_equal(read(tmp_path).views["image"].values, whole)


def test_absent_cifar_batches_are_named(tmp_path):
    assert "lacks data_batch_3.bin, data_batch_4" in read(samples.cifar(tmp_path)).notes[0]


def test_a_folder_of_several_downloads_is_ambiguous(tmp_path):
    samples.mnist(tmp_path / "MNIST/raw"), samples.mnist(tmp_path / "FashionMNIST/raw")
    with pytest.raises(InputError, match=r"several data sets .*FashionMNIST.*, MNIST in"):
        read(tmp_path)
    assert len(read(samples.svhn(tmp_path))) == 90  # the folder's own files come first


def test_mnist(tmp_path):
    images = read(samples.mnist(tmp_path)).views["image"].values
    np.testing.assert_array_equal(images[:30], samples.stack(30, 28)[0][..., :1])


def test_svhn_calls_ten_zero_and_validates_on_train_and_extra(tmp_path):
    dataset = read(samples.svhn(tmp_path))
    np.testing.assert_array_equal(dataset.views["image"].values[:30], samples.stack(30)[0])
    assert dataset.classes == ["0", "1", "2"]
    assert Counter(dataset.splits) == {"train": 48, "validation": 12, "test": 30}


def test_washington_keeps_every_fifth_frame_of_the_asked_trial(tmp_path):
    dataset = read(samples.washington(tmp_path), ReadRequest(DataSettings(trial=10)))
    assert {name.rpartition("_")[2] for name in dataset.names} == {"1", "6"}
    assert set(dataset.groups[dataset.splits == "test"]) == {"apple_2", "bell_pepper_2", "cap_2"}
    assert dataset.views["depth"].values[0].intrinsics == (570.3, 570.3, 20, 40)


def test_sunrgbd_keeps_its_19_classes_and_decodes_depth(tmp_path):
    dataset = read(samples.sunrgbd(tmp_path))
    assert Counter(dataset.splits) == {"train": 11, "test": 6}
    assert 1000 <= read_depth(dataset.views["depth"].values[0])[0, 0] < 1004


def test_real_washington(real_data):
    trials = washington_trials(real_data / "formats/washington/testinstance_ids.txt")
    assert list(trials) == list(range(1, 11))
    assert all(
        len({name.rpartition("_")[0] for name in own}) == len(own) == 51 for own in trials.values()
    )
    dataset = read(real_data / "formats/washington", ReadRequest(for_training=False))
    assert len(dataset) == 28 and dataset.views["depth"].present.all()


def test_real_sunrgbd(real_data):
    root = real_data / "formats/sunrgbd"
    splits, table = sun_splits(next(root.rglob("allsplit.mat"))), pd.read_csv(root / "scene19.csv")
    assert [splits[path.rpartition("/image/")[0]] for path in table["image"]] == list(
        table["split"]
    )
    assert set(table["scene"]) == SUN_CLASSES
    depths = read(root, ReadRequest(for_training=False)).views["depth"].values
    assert len(depths) == 2 and all(500 < np.median(read_depth(item)) < 8000 for item in depths)


@pytest.mark.parametrize(
    ("path", "count", "classes", "views"),
    [
        ("formats/asl", 16, 4, ["image", "depth"]),
        ("formats/views/mvcnn", 4, 2, ["ring"]),
        ("formats/views/rotationnet", 2, 0, ["ring"]),
        ("formats/modelnet40", 4, 2, ["mesh"]),
        ("formats/tables/mfeat", None, 10, ["features"] * 6),
        ("asl/manifest.csv", 3324, 24, ["image", "depth"]),
        ("ModelNet10", 2574, 10, ["mesh"]),
        ("tables/handwritten.mat", 2000, 10, ["features"] * 6),
        ("tables/leaves.mat", 1600, 100, ["features"] * 3),
    ],
)
def test_real_layouts(real_data, path, count, classes, views):
    dataset = read(real_data / path)
    if dataset.labels is not None:  # a column of groups is a feature until the leak check
        dataset = checked(dataset, Settings())
    assert (len(dataset), len(dataset.classes)) == (count or len(dataset), classes)
    assert [column.kind for column in dataset.views.values()] == views


def test_real_tables(real_data):
    root = real_data / "formats/tables"
    widths = [column.values.shape[1] for column in read(root / "mfeat").views.values()]
    assert widths == [216, 76, 64, 6, 240, 47]
    with pytest.raises(InputError, match=r"data.label.*diet, genotype"):
        read(root / "nutrimouse")
    by_diet = read(root / "nutrimouse", ReadRequest(DataSettings(label="diet")))
    assert list(by_diet.views) == ["gene", "genotype", "lipid"]
    with pytest.raises(InputError, match=r"BBC4view\.mat"):
        read(root / "BBC4view.mat")
