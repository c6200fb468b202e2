"""Twelve views of each mesh with trimesh and pyrender: python pyrender_views.py MESHES OUT"""

import os
import sys
from pathlib import Path

os.environ["PYOPENGL_PLATFORM"] = "osmesa"

import numpy as np
import pyrender
import trimesh
from PIL import Image
from trimesh.transformations import euler_matrix, translation_matrix


def draw(mesh: trimesh.Trimesh, renderer: pyrender.OffscreenRenderer) -> list[np.ndarray]:
    mesh = mesh.copy().apply_translation(-mesh.bounds.mean(0)).apply_scale(2 / mesh.scale)
    scene = pyrender.Scene(bg_color=[1.0] * 4, ambient_light=[0.3] * 3)
    scene.add(pyrender.Mesh.from_trimesh(mesh, smooth=False))
    nodes = [
        scene.add(pyrender.OrthographicCamera(1, 1)),
        scene.add(pyrender.DirectionalLight(intensity=2)),
    ]
    pictures = []
    for view in range(12):
        pose = euler_matrix(np.pi / 3, 0, view * np.pi / 6) @ translation_matrix([0, 0, 3])
        for node in nodes:
            scene.set_pose(node, pose)
        pictures.append(renderer.render(scene, pyrender.RenderFlags.SKIP_CULL_FACES)[0])
    return pictures


if __name__ == "__main__":
    renderer = pyrender.OffscreenRenderer(224, 224)
    for path in sorted(Path(sys.argv[1]).rglob("*.off")):
        for view, picture in enumerate(draw(trimesh.load(path, process=False), renderer)):
            Image.fromarray(picture).save(Path(sys.argv[2], f"{path.stem}_{view}.png"))
