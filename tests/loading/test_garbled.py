"""Every reader gives a result or a clear error, whatever has happened to its file."""

from contextlib import suppress

import numpy as np
import pytest
import samples
import scipy.sparse as sp
from scipy.io import savemat

from viewfuse import InputError
from viewfuse.progress import Progress
from viewfuse.settings import Settings
from viewfuse.workflows.inspect import inspect_data

ROUNDS = 24


def matlab(root, compressed):
    (a, b), labels = samples.blobs(12)
    savemat(root / "d.mat", {"a": a, "b": sp.csc_array(b), "y": labels}, do_compression=compressed)
    return root / "d.mat"


SOURCES = {
    "npz": (lambda root: samples.npz(root, 12), "*.npz"),
    "mat": (lambda root: matlab(root, False), "*.mat"),
    "compressed mat": (lambda root: matlab(root, True), "*.mat"),
    "tables": (lambda root: samples.table_folder(root, 12), "*.csv"),
    "manifest": (lambda root: samples.manifest(root, 6), "*.csv"),
    "jpeg": (lambda root: samples.photos(root, 3, ".jpg"), "*.jpg"),
    "tiff": (lambda root: samples.photos(root, 3, ".tif"), "*.tif"),
    "rgbd": (lambda root: samples.rgbd(root, 3), "*.png"),
    "cifar": (lambda root: samples.cifar(root, count=3), "*.*"),
    "pickled cifar": (lambda root: samples.cifar(root, binary=False, count=3), "*"),
    "mnist": (lambda root: samples.mnist(root, 3), "*.gz"),
    "svhn": (lambda root: samples.svhn(root, 3), "*.mat"),
    "washington": (samples.washington, "*.txt"),
    "sunrgbd": (samples.sunrgbd, "*.[tm][xa]t"),
} | {
    suffix: (lambda root, own=suffix: samples.meshes(root, 3, [f".{own}"]), f"*.{suffix}")
    for suffix in ("off", "obj", "stl", "ply", "glb")
}


def garble(content, rng):
    data, reach = bytearray(content), len(content) if rng.random() < 0.5 else min(len(content), 260)
    match rng.integers(4):
        case 0:
            return data[: rng.integers(reach)]
        case 1:
            start = rng.integers(reach)
            return data[:start] + data[start + rng.integers(1, 9) :]
        case 2:
            start = rng.integers(reach)
            data[start : start + 4] = [b"\xff\xff\xff\x7f", b"9999", b',"\n,'][rng.integers(3)]
        case _:
            for place in rng.integers(reach, size=3):
                data[place] = rng.integers(256)
    return data


@pytest.mark.parametrize("name", SOURCES)
def test_garbled_files(tmp_path, name):
    make, pattern = SOURCES[name]
    (root := tmp_path / "data").mkdir()
    path, rng = make(root), np.random.default_rng(0)
    config = Settings().updated({"mesh.views": 2, "images.size": 16})
    assert not inspect_data(path, config, Progress()).unreadable
    files = sorted(root.rglob(pattern))
    for _ in range(ROUNDS):
        victim = files[rng.integers(len(files))]
        whole = victim.read_bytes()
        victim.write_bytes(garble(whole, rng))
        with suppress(InputError):
            inspect_data(path, config, Progress())
        victim.write_bytes(whole)
