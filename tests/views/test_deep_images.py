"""Images with more than eight bits, or more than one page or three bands."""

import imagecodecs
import numpy as np
import pytest
import samples
import tifffile

import viewfuse as vf
from viewfuse.settings import Settings
from viewfuse.views import fit_views
from viewfuse.views.depth import read_depth

RNG = np.random.default_rng(0)
WRITERS = {
    "grey PNG": (".png", (), lambda path, x: samples.save(x, path)),
    "colour PNG": (".png", (3,), lambda path, x: path.write_bytes(imagecodecs.png_encode(x))),
    "grey TIFF": (".tif", (), lambda path, x: tifffile.imwrite(path, x, compression="lzw")),
    "colour TIFF": (".tif", (3,), lambda path, x: tifffile.imwrite(path, x, photometric="rgb")),
}


def decoded(dataset):
    rows = np.arange(len(dataset))
    views = fit_views(dataset, rows, Settings().updated({"images.size": 16}))
    return [view.open(dataset.views[view.name], 0)(rows).numpy() for view in views]


@pytest.mark.parametrize("kind", WRITERS)
def test_one_scale_serves_a_whole_view(tmp_path, kind):
    suffix, channels, write = WRITERS[kind]
    for number in range(4):
        name, level = [("bright", 3000), ("dim", 1000)][number % 2]
        pixels = RNG.normal(level, level / 20, (16, 16, *channels)).astype(np.uint16)
        write(samples.write(tmp_path / name / f"n{number}x{suffix}", ""), pixels)
    (images,) = decoded(samples.prepared(tmp_path))
    bright, dim = images[:2].mean(), images[2:].mean()
    assert bright > 128 and bright / dim == pytest.approx(3, rel=0.05)


def test_depth_in_three_channels_keeps_its_bits(tmp_path):
    depth = samples.depth_map(RNG, 0)
    path = samples.write(tmp_path / "d.png", imagecodecs.png_encode(np.dstack([depth] * 3)))
    np.testing.assert_array_equal(read_depth(path), depth)


@pytest.mark.parametrize("planes", ["pages", "bands"])
def test_every_page_and_band_is_a_view(tmp_path, planes):
    stacks = RNG.integers(1, 255, (4, 5, 16, 16), dtype=np.uint8)
    for number, stack in enumerate(stacks):
        path = samples.write(tmp_path / "data" / "aabb"[number] / f"n{number}x.tif", "")
        if planes == "pages":
            tifffile.imwrite(path, stack, photometric="minisblack")
        else:
            bands = np.moveaxis(stack, 0, -1)
            tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")
    found = np.stack(decoded(samples.prepared(tmp_path / "data")), 1)
    np.testing.assert_array_equal(found[..., 0], stacks)
    run = vf.train(tmp_path / "data", tmp_path / "run", {"model.name": "cnn", "train.steps": 1})
    np.testing.assert_array_equal(run.inputs(path)["image_5"][0, ..., 0], stacks[3, 4])
