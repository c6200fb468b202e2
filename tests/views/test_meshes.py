import numpy as np
import pytest
import samples
import trimesh
from PIL import Image

from viewfuse import InputError
from viewfuse.formats.mesh import read_mesh, render
from viewfuse.formats.raster import FILL, draw_ring
from viewfuse.views.mesh import cached_render


def chair():
    seat, back = trimesh.creation.box((2, 2, 0.4)), trimesh.creation.cone(0.5, 2.5, sections=9)
    return trimesh.util.concatenate([seat, back.apply_translation((0.6, 0.3, 0))])


def draw(vertices, faces, count=4):
    return draw_ring(np.array(vertices), np.ascontiguousarray(faces, np.int32), count, 64)


def test_winding_order_and_doubles_leave_the_picture_unchanged():
    vertices, faces = chair().vertices, chair().faces
    for other in (faces[:, ::-1], faces[::-1], np.vstack([faces, faces[:, ::-1]])):
        np.testing.assert_array_equal(draw(vertices, other), draw(vertices, faces))


def test_a_sphere_is_a_disc():
    sphere = trimesh.creation.icosphere(4)
    radii = np.hypot(*(np.mgrid[:64, :64] - 31.5)) / (32 * FILL)
    for picture in draw(sphere.vertices, sphere.faces):
        assert (picture[radii < 0.98] < 255).all() and (picture[radii > 1.01] == 255).all()


def test_turning_the_mesh_turns_the_ring():
    mesh = chair()
    turned = mesh.vertices[:, [1, 0, 2]] * [-1, 1, 1]
    ring = np.roll(draw(mesh.vertices, mesh.faces), 1, 0).astype(int)
    assert (np.abs(draw(turned, mesh.faces) - ring) > 2).mean() < 0.005


def test_the_tip_points_up_and_a_surface_hides_what_is_behind_it():
    cone, inner = trimesh.creation.cone(1, 3), trimesh.creation.box((0.3, 0.3, 0.3))
    both = trimesh.util.concatenate([cone, inner.apply_translation((0, 0, 0.5))])
    pictures = draw(cone.vertices, cone.faces)
    assert (pictures[:, :32] < 255).sum() < (pictures[:, 32:] < 255).sum() / 2
    np.testing.assert_array_equal(draw(both.vertices, both.faces), pictures)


@pytest.mark.parametrize("suffix", ["off", "obj", "STL", "ply", "glb"])
def test_every_format_gives_the_same_pictures(tmp_path, suffix):
    mesh, path = chair(), tmp_path / f"m.{suffix}"
    scene = trimesh.Scene()
    scene.add_geometry(
        mesh, transform=trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
    )
    (scene if suffix == "glb" else mesh).export(path)
    difference = render(path, 4, 64).astype(int) - draw(mesh.vertices, mesh.faces)
    assert (np.abs(difference) > 2).mean() < 0.005


def test_off_with_a_joined_header_comments_and_polygons(tmp_path):
    text = (
        "OFF5 1 0\r\n# note\n\n0 0 0\n1 0 0\n1 1 0 # corner\n.5 2 0\n0 1 0\n5 0 1 2 3 4 255 0 0\n"
    )
    assert read_mesh(samples.write(tmp_path / "m.off", text))[1].tolist() == [
        [0, 1, 2],
        [0, 2, 3],
        [0, 3, 4],
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.off", "OFF\n2000000000 2000000000 0\n0 0 0\n"),
        ("m.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n"),
        ("m.off", "OFF\n3 1 0\n0 0 0\n1 0 nan\n0 1 0\n3 0 1 2\n"),
        ("m.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2\n"),
        ("m.stl", b" " * 80 + b"\xff\xff\xff\x7f"),
        (
            "m.ply",
            "ply\nformat binary_little_endian 1.0\n"
            "element vertex 2000000000\nproperty float x\nend_header\n",
        ),
    ],
)
def test_a_bad_mesh_is_named(tmp_path, name, content):
    with pytest.raises(InputError, match=name):
        render(samples.write(tmp_path / name, content))


def test_the_cache_is_never_stale(tmp_path):
    path = tmp_path / "m.off"
    for mesh, views, up in [
        (chair(), 2, None),
        (chair(), 3, None),
        (chair(), 3, "y"),
        (trimesh.creation.box(), 3, "y"),
    ]:
        mesh.export(path)
        for _ in range(2):
            np.testing.assert_array_equal(
                cached_render(path, views, 32, up), render(path, views, 32, up)
            )
    cached = tmp_path / "viewfuse-cache/results.sqlite"
    cached.write_bytes(cached.read_bytes()[:-500])
    np.testing.assert_array_equal(cached_render(path, 3, 32, "y"), render(path, 3, 32, "y"))


def test_render_keeps_the_class_folders(tmp_path, cli):
    meshes = samples.meshes(tmp_path / "meshes", 3)
    cli("render", meshes, "--out", "out", "--views", 3)
    written = np.asarray(Image.open(tmp_path / "out/ant/train/m0_v003.png"))
    np.testing.assert_array_equal(written, render(meshes / "ant/train/m0.off", 3)[2])
    cli("render", meshes, "--out", "out", error="--overwrite")
    cli("render", meshes, "--out", "out", "--views", 2, "--overwrite")
    assert len(list((tmp_path / "out").rglob("*.png"))) == 6


def test_an_obj_file_may_count_back_and_start_with_a_byte_order_mark(tmp_path):
    corners = ["v 0 0 0\nv 1 0 0\nv 0 1 0\n", "v 0 0 5\nv 2 0 5\nv 0 2 5\n"]
    plain = samples.write(tmp_path / "a.obj", "".join(corners) + "f 1 2 3\nf 4 5 6\n")
    odd = samples.write(tmp_path / "b.obj", "\ufeff" + "".join(f"{v}f -3 -2 -1\n" for v in corners))
    (vertices, faces), (expected, expected_faces) = read_mesh(odd), read_mesh(plain)
    np.testing.assert_array_equal(vertices[faces], expected[expected_faces])


def test_an_stl_file_may_have_a_name_in_any_encoding(tmp_path):
    facet = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\n"
    content = f"solid pièce\n{facet}endfacet\nendsolid pièce\n".encode("cp1252")
    assert len(read_mesh(samples.write(tmp_path / "a.stl", content))[1]) == 1
