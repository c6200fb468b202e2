import struct
import zlib

import numpy as np
import pytest
import samples
import torch
from PIL import Image

from viewfuse import InputError
from viewfuse.data.view_data import ViewData
from viewfuse.models.image_preprocessing import ZCA, LocalContrast, global_contrast
from viewfuse.views.photo import Photo

PIXELS = np.random.default_rng(0).integers(0, 255, (16, 16, 3), dtype=np.uint8)


def read_image(path, size, channels, resize):
    return Photo(name="v", size=size, crop=size, channels=channels, resize=resize).decode(path)


def test_a_phone_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png", 16, 3, "stretch"), PIXELS)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK"])
def test_every_colour_mode_gives_the_same_shades(tmp_path, mode):
    Image.new("RGB", (9, 7), (102, 102, 102)).convert(mode).save(tmp_path / "a.tif")
    assert (read_image(tmp_path / "a.tif", 8, 3, "cover") == 102).all()


@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = samples.save(PIXELS, tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    samples.write(
        tmp_path / "a.png",
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:],
    )
    with pytest.raises(InputError, match="limit"):
        read_image(tmp_path / "a.png", 8, 3, "cover")


def test_streaming_gives_the_same_batches_as_memory(tmp_path):
    column = ViewData("image", [*samples.photos(tmp_path, 6).rglob("*.png"), None])
    view, rows = Photo(name="v", size=12, crop=12), np.array([6, 2, 0, 2])
    streamed, kept = view.open(column, 0), view.open(column, 1e9)
    assert streamed.kept is None and not streamed(rows)[0].any()
    for _ in range(2):
        assert torch.equal(streamed(rows), kept(rows))


def test_zca_matches_its_definition():
    images = torch.randn(200, 3, 4, 4)
    zca = ZCA(3, 4)
    zca.fit(lambda: images.split(64))
    flat = images.flatten(1).double().numpy()
    flat -= flat.mean(1, keepdims=True)
    flat *= 55 / np.linalg.norm(flat, axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(np.cov(flat.T, bias=True) + 0.1 * np.eye(48))
    expected = (flat - flat.mean(0)) @ vectors @ np.diag(values**-0.5) @ vectors.T
    np.testing.assert_allclose(zca(images).flatten(1), expected, atol=1e-3)


def test_contrast_normalisation_ignores_lighting_and_survives_a_blank():
    images, local = torch.randn(4, 3, 12, 12), LocalContrast(3, 12)
    torch.testing.assert_close(local(3 * images + 1), local(images), atol=1e-4, rtol=0)
    assert not global_contrast(torch.ones(1, 3, 4, 4)).any() and not local(0 * images).any()
