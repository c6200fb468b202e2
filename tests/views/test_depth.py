import numpy as np
import pytest
import samples
import torch

from viewfuse import InputError
from viewfuse.models.image_preprocessing import Pixels
from viewfuse.views.augmentation import Warp
from viewfuse.views.depth import Depth, read_depth, surface_normals
from viewfuse.views.photo import Photo

CAMERA = (90.0, 110.0, 20.0, 35.0)
DOWN, ACROSS = np.mgrid[:64, :64]
RAYS = np.stack([(ACROSS - 20) / 90, (DOWN - 35) / 110, np.ones((64, 64))], 2)
FACING = np.array([1, 1, -1])  # the normals' z points at the camera


def view(kind=Depth, **more):
    return kind(name="v", size=20, crop=20, **{"channels": 4 if kind is Depth else 3} | more)


@pytest.mark.parametrize("normal", [(0, 0, -1), (0.6, 0, -0.8), (-0.36, 0.48, -0.8)])
def test_normals_of_a_plane(normal):
    normals = surface_normals((-700 / (RAYS @ normal)).astype(np.float32), CAMERA)
    np.testing.assert_allclose(normals, np.broadcast_to(FACING * normal, normals.shape), atol=1e-4)


def test_normals_of_a_sphere():
    centre, radius = np.array([0.2, 0, 2.0]), 1.4
    along, square = RAYS @ centre, (RAYS**2).sum(2)
    depth = (along - np.sqrt(along**2 - square * (centre @ centre - radius**2))) / square
    expected = FACING * (RAYS * depth[..., None] - centre) / radius
    found = surface_normals(depth.astype(np.float32), CAMERA)
    np.testing.assert_allclose(found[1:-1, 1:-1], expected[1:-1, 1:-1], atol=2e-3)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_survive(tmp_path, suffix):
    values = np.array([[0, 700, 40000, 65535]], np.uint16)
    np.testing.assert_array_equal(read_depth(samples.save(values, tmp_path / f"d{suffix}")), values)


def test_float_depth_and_its_holes(tmp_path):
    path = samples.save(np.array([[0.5, np.nan, np.inf, -1]], np.float32), tmp_path / "d.tif")
    assert read_depth(path).tolist() == [[0.5, 0, 0, 0]]


def test_sun_rgbd_encoding():
    stored = np.array([[8000, 65528, 1, 6465]], np.uint16)
    assert read_depth(stored, "sunrgbd").tolist() == [[1000, 8191, 8192, 9000]]


def test_holes_invent_no_surface():
    wall = np.full((60, 60), 900, np.uint16)
    holed = wall * (np.random.default_rng(0).random(wall.shape) > 0.3)
    np.testing.assert_array_equal(view().decode(holed), view().decode(wall))
    assert not view().decode(0 * wall).any()


def test_colourised_depth_is_refused():
    with pytest.raises(InputError, match="coloured"):
        read_depth(samples.photo(np.random.default_rng(0), 0))


@pytest.mark.parametrize("augmentation", ["shift", "affine"])
def test_a_flip_gives_the_mirrored_scene(augmentation):
    depth = samples.depth_map(np.random.default_rng(0), 0)
    own = view(augmentation=augmentation)
    plain, mirrored = (
        Pixels()(torch.from_numpy(own.decode(d))[None]) for d in (depth, depth[:, ::-1])
    )
    flip = Warp(torch.zeros(1, 2), torch.zeros(1, 2), torch.zeros(1), torch.tensor([True]))
    torch.testing.assert_close(own.augment(plain, flip), mirrored, atol=0.02, rtol=0)


def test_one_warp_moves_all_views_alike():
    pictures = torch.zeros(16, 4, 20, 20)
    pictures[:, :, 7, 12] = 1
    warp = Warp.draw(16, True, pictures.device)
    colour = view(Photo, augmentation="shift").augment(pictures[:, :3], warp)
    torch.testing.assert_close(
        view(augmentation="shift").augment(pictures, warp)[:, 2], colour[:, 2]
    )
    assert len(set(colour.flatten(1).argmax(1).tolist())) > 8
