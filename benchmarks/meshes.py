"""Drawing and classifying meshes, beside trimesh and pyrender on OSMesa."""

import shutil
import tempfile
from pathlib import Path

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.plain.pyrender_views import draw, pyrender, trimesh
from benchmarks.tools import PLAIN, data, python, race, row, viewfuse
from viewfuse.formats.mesh import read_mesh
from viewfuse.formats.raster import draw_ring

paths = sorted(data("ModelNet10").rglob("*.off"))[::32]
renderer = pyrender.OffscreenRenderer(224, 224)
loaded = [(read_mesh(path), trimesh.load(path, process=False)) for path in paths[::10]]
ours, theirs = race(
    lambda: [draw_ring(*mesh, 12, 224) for mesh, _ in loaded],
    lambda: [draw(mesh, renderer) for _, mesh in loaded],
    rounds=2,
)
row("Job", "ours", "pyrender", "ratio")
row(
    "draw 12 views of 224 px, ms",
    1000 * ours / len(loaded),
    1000 * theirs / len(loaded),
    theirs / ours,
)

with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    files, run, head = root / "meshes", root / "run", root / "head.joblib"
    for path in paths:
        (files / path.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, files / path.parts[-3])
    ours = viewfuse("render", files, "--out", root / "ours")[0]
    theirs = python(PLAIN / "pyrender_views.py", files, root / "ours")[0]
    row(f"render {len(paths)} files to PNG, s", ours, theirs, theirs / ours)

    viewfuse("train", files, "--out", run, "--set", "images.size=112", "--set", "mesh.views=12")
    joblib.dump(
        LogisticRegression().fit(np.eye(384)[:2], ["a", "b"]), head
    )  # only its time matters
    ours = viewfuse("predict", run, files, "--out", root / "p.csv")[0]
    theirs = python(PLAIN / "frozen_features.py", "predict", files, head, 112)[0]
    row(f"predict {len(paths)} files, s", ours, theirs, theirs / ours)
    fewer = ["--set", "images.size=112", "--set", "mesh.views=6", "--set", "images.precision=int8"]
    viewfuse("train", files, "--out", run, "--overwrite", *fewer)
    ours = viewfuse("predict", run, files, "--out", root / "six.csv")[0]
    row("the same with six views, as a trial picks for ModelNet10", ours, theirs, theirs / ours)

    print()
    row("A mesh of 1.3 million faces", "s", "peak MB")
    for suffix in ("off", "obj", "stl", "ply", "glb"):
        # Written by another process, whose memory would else count towards the command's peak.
        big = root / f"big.{suffix}"
        python("-c", f"import trimesh; trimesh.creation.icosphere(8).export({str(big)!r})")
        row(suffix, *viewfuse("render", big, "--out", root / suffix)[:2])
