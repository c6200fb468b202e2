import itertools

import numpy as np
import pytest
import samples

from viewfuse import InputError
from viewfuse.loading import ReadRequest
from viewfuse.loading.sources import read
from viewfuse.settings import DataSettings

RNG = np.random.default_rng(0)


def lay_out(root, pattern, **ranges):
    """Write a picture for every combination of the ranges."""
    for values in itertools.product(*ranges.values()):
        name = pattern.format(**dict(zip(ranges, values, strict=True)))
        samples.save(
            (samples.depth_map if "depth" in name else samples.photo)(RNG, 0, 8), root / name
        )
    return root


def kinds(dataset):
    return {name: column.kind for name, column in dataset.views.items()}


CLASSES, SPLITS, RGBD = ["Käfer", "train"], ["Train", "test"], {"rgb": "image", "depth": "depth"}


@pytest.mark.parametrize(
    ("pattern", "views", "expected"),
    [
        ("{s}/{c}/{n}.JPG", [""], {"image": "image"}),
        ("{c}/{s}/IMG_{n}.png", [""], {"image": "image"}),
        ("archive/{s}/{c}/{c}_{n}.png", [""], {"image": "image"}),
        ("{s}/{c}/{v}_0_{n}.png", ["color", "depth"], RGBD),
        ("{v}/{s}/{c}/{n}.png", ["rgb", "depth"], RGBD),
        ("{s}/{c}/{v}/{n}.png", ["front", "side"], {"front": "image", "side": "image"}),
        ("{c}/{s}/{c}_000{n}_{v}.png", range(1, 13), {"image": "ring"}),
        ("{s}/{c}/thing{n}/view{v}.png", range(4), {"image": "ring"}),
    ],
)
def test_layouts(tmp_path, pattern, views, expected):
    lay_out(tmp_path, pattern, s=SPLITS, c=CLASSES, n=[1, 2, 3], v=views)
    for junk in (".DS_Store", ".ipynb_checkpoints/a.png", "__MACOSX/x/a.png", "Thumbs.db"):
        samples.write(tmp_path / junk, "junk")
    dataset = read(tmp_path)
    assert (kinds(dataset), len(dataset), dataset.classes) == (expected, 12, CLASSES)
    assert sorted(dataset.splits) == ["test"] * 6 + ["train"] * 6
    assert all(column.present.all() for column in dataset.views.values())


def test_a_ring_is_ordered_by_number(tmp_path):
    dataset = read(lay_out(tmp_path, "{c}/o{n}_v{v}.png", c=CLASSES, n=[1, 2], v=range(1, 13)))
    assert [path.stem for path in dataset.views["image"].values[0]] == [
        f"o1_v{v}" for v in range(1, 13)
    ]


def test_a_sample_may_lack_its_partner(tmp_path):
    (samples.rgbd(tmp_path, 6) / "bee" / "1_depth.png").unlink()
    dataset = read(tmp_path)
    assert list(dataset.names[~dataset.views["depth"].present]) == ["bee/1"]


def test_a_manifest_mixes_kinds(tmp_path):
    dataset = samples.prepared(samples.manifest(tmp_path, 6))
    assert kinds(dataset) == RGBD | {"features": "features"}
    assert list(dataset.groups) == list("001122")


def test_labels_may_come_from_a_table_beside_the_pictures(tmp_path):
    lay_out(tmp_path, "images/{n}.png", n="abc")
    samples.write(tmp_path / "labels.csv", "id,label\nc,x\na,y\nb,x\n")
    assert list(read(tmp_path).labels) == ["y", "x", "x"]


def test_an_unreadable_format_is_not_dropped_silently(tmp_path):
    samples.write(samples.photos(tmp_path, 6) / "ant" / "phone.HEIC", "")
    with pytest.raises(InputError, match=r"phone\.HEIC"):
        read(tmp_path)


def test_one_file_is_a_dataset(tmp_path):
    dataset = read(
        samples.photos(tmp_path, 3) / "ant" / "img0.png", ReadRequest(for_training=False)
    )
    assert list(dataset.names) == ["img0.png"] and dataset.labels is None


@pytest.mark.parametrize(
    "names", [("training_set", "test_set"), ("seg_train", "seg_test"), ("train", "val")]
)
def test_split_folders_by_other_names_and_beside_others(tmp_path, names):
    lay_out(tmp_path, "{s}/{c}/{n}.png", s=names, c=["cat", "dog"], n=[1, 2])
    dataset = read(lay_out(tmp_path, "single_prediction/{n}.png", n=[1]))
    assert (dataset.classes, len(dataset.test_rows)) == (["cat", "dog"], 4)
    assert "single_prediction" in dataset.notes[0]


def test_a_training_table_does_not_label_test_files_of_the_same_name(tmp_path):
    lay_out(tmp_path, "{s}_images/img.{n}.png", s=["train", "test"], n=[0, 1])
    samples.write(tmp_path / "train.csv", "id,label\nimg.1,x\nimg.0,y\n")
    samples.write(
        tmp_path / "sample_submission.csv", "id,label\ntest_images/img.0,x\ntest_images/img.1,x\n"
    )
    assert list(read(tmp_path).labels) == ["", "", "y", "x"]


def test_patients_are_groups_across_classes(tmp_path):
    lay_out(tmp_path, "sick/{p}/{n}.png", p=["ann", "bob", "cy"], n=["a", "b"])
    dataset = read(
        lay_out(tmp_path, "well/{p}/{n}.png", p=["ann", "di", "ed", "flo"], n=["c", "d"])
    )
    assert (kinds(dataset), len(dataset), len(set(dataset.groups))) == ({"image": "image"}, 14, 6)


@pytest.mark.parametrize("classes", [["cat", "dog"], ["left", "right"]])
def test_ordinary_photos_stay_ordinary(tmp_path, classes):
    lay_out(
        tmp_path,
        "{c}/{s}_{n}{m}.png",
        c=classes,
        s=["bing", "google"],
        n=range(1, 6),
        m=["", "_mask"],
    )
    samples.write(tmp_path / "sources.csv", "site,count\nbing,5\ngoogle,5\n")
    samples.write(tmp_path / "predictions.csv", "id,label,confidence\ncat/bing_1.png,dog,0.5\n")
    for request in (
        ReadRequest(),
        ReadRequest(DataSettings(kinds={"image": "image"}), for_training=False),
    ):
        dataset = read(tmp_path, request)
        assert (kinds(dataset), list(dataset.labels)) == ({"image": "image"}, sorted(classes * 10))
