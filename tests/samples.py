"""Small, learnable data sets in each layout that users bring."""

import base64
import gzip
import io
import pickle
import re
import struct

import numpy as np
import pandas as pd
import soundfile
import trimesh
from PIL import Image
from scipy.io import savemat

from viewfuse.progress import Progress
from viewfuse.settings import Settings
from viewfuse.workflows.prepare import open_dataset

QUICK = {"model.learner": "stack", "train.steps": 30, "model.width": 16}
CLASSES = ["ant", "bee", "cat"]


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def prepared(path, **data_settings):
    """The dataset as training gets it."""
    return open_dataset(path, Settings().updated({"data": data_settings}), Progress())[0]


def blobs(count=90, widths=(5, 3), seed=0, apart=2.0):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    centres = [np.random.default_rng(width).normal(size=(3, width)) * apart for width in widths]
    return [own[labels] + rng.normal(size=(count, own.shape[1])) for own in centres], labels


def npz(folder, count=90, **more):
    (a, b), labels = blobs(count)
    np.savez(folder / "data.npz", a=a, b=b, y=np.array(CLASSES)[labels], **more)
    return folder / "data.npz"


def table_folder(folder, count=60):
    (gene, lipid), labels = blobs(count)
    ids = pd.Index([f"p{row}" for row in range(count)], name="id")
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(gene, ids).add_prefix("g").round(3).to_csv(folder / "gene.csv")
    pd.DataFrame(lipid, ids).add_prefix("l").round(3).iloc[::-1].to_csv(folder / "lipid.csv")
    pd.DataFrame({"label": np.array(CLASSES)[labels]}, ids).to_csv(folder / "labels.csv")
    return folder


def photo(rng, label, side=20):
    pixels = rng.integers(20, 90, (side, side, 3), dtype=np.uint8)
    pixels[..., label % 3] += 140
    return pixels


def depth_map(rng, label, side=20):
    down, across = np.mgrid[:side, :side]
    slope = [across, down, -across][label % 3]
    return (1000 + 30 * slope + rng.integers(0, 4, (side, side))).astype(np.uint16)


def _each(count, seed=0):
    rng = np.random.default_rng(seed)
    return [(rng, number, number % 3, CLASSES[number % 3]) for number in range(count)]


def photos(folder, count=36, suffix=".png"):
    for rng, number, label, name in _each(count):
        save(photo(rng, label), folder / name / f"img{number}{suffix}")
    return folder


def rgbd(folder, count=36):
    for rng, number, label, name in _each(count):
        save(photo(rng, label), folder / name / f"{number}_rgb.png")
        save(depth_map(rng, label), folder / name / f"{number}_depth.png")
    return folder


def rings(folder, count=30, views=4):
    for rng, number, label, name in _each(count):
        for view in range(views):
            save(photo(rng, label), folder / name / f"thing{number}_v{view + 1}.png")
    return folder


def shape(rng, label):
    make = [trimesh.creation.box, lambda: trimesh.creation.icosphere(1), trimesh.creation.cone]
    mesh = make[label](*[0.5, 2.0][: 2 * (label == 2)])
    return mesh.apply_scale(rng.uniform(0.9, 1.1, 3))


def meshes(folder, count=30, suffixes=(".off", ".obj", ".stl", ".ply")):
    for rng, number, label, name in _each(count):
        path = folder / name / ("test" if number >= 0.8 * count else "train") / f"m{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        shape(rng, label).export(path.with_suffix(suffixes[number % len(suffixes)]))
    return folder


def manifest(folder, count=36):
    (extra, _), _ = blobs(count)
    rows = []
    for rng, number, label, name in _each(count):
        save(photo(rng, label), folder / f"c{number}.jpg")
        save(depth_map(rng, label), folder / f"d{number}.png")
        paths = {"rgb": f"c{number}.jpg", "depth": f"d{number}.png"}
        rows.append({"label": name, "group": number // 2, "weight": extra[number, 0]} | paths)
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def tone(rng, label, rate=8000):
    times = np.arange(int(rate * rng.uniform(0.3, 0.5))) / rate
    pitch = 300 * 2**label * rng.uniform(0.95, 1.05)
    return rng.uniform(0.2, 0.6) * np.sin(2 * np.pi * pitch * times) + rng.normal(
        0, 0.01, len(times)
    )


def sounds(folder, count=30):
    for rng, number, label, name in _each(count):
        soundfile.write(write(folder / name / f"{name}_a_{number}.wav", ""), tone(rng, label), 8000)
    return folder


def everything(folder, count=36):
    """A manifest with a photo, a sound, a series, a text, a date and numbers."""
    table = pd.read_csv(manifest(folder, count)).drop(columns=["depth", "group"])
    rows = []
    for rng, number, label, name in _each(count):
        soundfile.write(folder / f"s{number}.wav", tone(rng, label), 8000)
        np.save(folder / f"m{number}.npy", rng.normal(label, 1, (2, rng.integers(30, 40))))
        note = " ".join([*rng.choice(["we", "saw", "one", "big", "old", "red"], 4), name])
        seen = f"20{10 + 3 * label}-0{number % 9 + 1}-{number % 19 + 10}"
        rows.append([f"s{number}.wav", f"m{number}.npy", note, seen])
    table[["call", "motion", "note", "seen"]] = rows
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def stack(count, side=32, seed=0):
    images = [photo(rng, label, side) for rng, _, label, _ in _each(count, seed)]
    return np.stack(images), np.arange(count) % 3


class _Python2Pickler(pickle._Pickler):
    """Writes bytes and text alike as Python 2's strings, as in the official files."""

    def save(self, value, save_persistent_id=True):
        if not isinstance(value, bytes | str):
            return super().save(value)
        content = value.encode() if isinstance(value, str) else value
        return self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)


def _python2_pickle(path, value):
    with write(path, "").open("wb") as file:
        _Python2Pickler(file, protocol=2).dump(value)


def cifar(folder, hundred=False, binary=True, count=30):
    names = ["test", "train"] if hundred else ["test_batch", "data_batch_1", "data_batch_2"]
    for seed, name in enumerate(names):
        images, labels = stack(count, seed=seed)
        rows = images.transpose(0, 3, 1, 2).reshape(count, -1)
        if binary:
            heads = [np.full(count, 7)] * hundred + [labels]
            write(
                folder / f"{name}.bin", np.column_stack([*heads, rows]).astype(np.uint8).tobytes()
            )
        else:
            batch = {"data": rows, "fine_labels" if hundred else "labels": labels.tolist()}
            _python2_pickle(folder / name, batch)
    if binary:
        write(
            folder / ("fine_label_names.txt" if hundred else "batches.meta.txt"), "\n".join(CLASSES)
        )
    else:
        meta = {"fine_label_names" if hundred else "label_names": CLASSES}
        _python2_pickle(folder / ("meta" if hundred else "batches.meta"), meta)
    return folder


def mnist(folder, count=30):
    for seed, part in enumerate(["train", "t10k"]):
        images, labels = stack(count, 28, seed)
        for name, values in (("images-idx3", images[..., 0]), ("labels-idx1", labels)):
            header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
            content = gzip.compress(header + values.astype(np.uint8).tobytes())
            write(folder / f"{part}-{name}-ubyte.gz", content)
    return folder


def svhn(folder, count=30):
    folder.mkdir(exist_ok=True)
    for seed, part in enumerate(["train", "extra", "test"]):
        images, labels = stack(count, seed=seed)
        content = {"X": np.moveaxis(images, 0, -1), "y": np.where(labels, labels, 10)[:, None]}
        savemat(folder / f"{part}_32x32.mat", content)
    return folder


def imagenet(folder):
    for rng, number, label, _ in _each(18):
        name = f"n0144076{label}"
        save(
            photo(rng, label, 40),
            folder / ("train" if number < 12 else "val") / name / f"{name}_{number}.JPEG",
        )
    return folder


def washington(folder):
    rng, names = np.random.default_rng(0), ["apple", "bell_pepper", "cap"]
    for label, name in enumerate(names):
        for instance in (1, 2, 3):
            for frame in (1, 2, 6):
                stem = folder / name / f"{name}_{instance}" / f"{name}_{instance}_1_{frame}"
                save(photo(rng, label), stem.with_name(f"{stem.name}_crop.png"))
                save(depth_map(rng, label), stem.with_name(f"{stem.name}_depthcrop.png"))
                save(np.zeros((4, 4), np.uint8), stem.with_name(f"{stem.name}_maskcrop.png"))
                write(stem.with_name(f"{stem.name}_loc.txt"), "300,200\n")
    trials = [
        "\n".join([f"****** trial {trial} ******", *(f"{name}_{trial % 3 + 1}" for name in names)])
        for trial in range(1, 11)
    ]
    write(folder / "testinstance_ids.txt", "\n\n\n".join(trials))
    return folder


def sunrgbd(folder):
    lists = {"alltrain": [], "alltest": []}
    for rng, number, label, _ in _each(18):
        sample, depth = folder / "SUNRGBD" / "kv1" / f"s{number}", depth_map(rng, label)
        save(photo(rng, label), sample / "image" / "a.jpg")
        save((depth << 3) | (depth >> 13), sample / "depth_bfx" / "b.png")
        write(sample / "intrinsics.txt", "20 0 10\n0 20 10\n0 0 1")
        write(sample / "scene.txt", ["bedroom", "lab", "office"][label] if number else "idk")
        lists["alltrain" if number < 12 else "alltest"].append(
            f"/n/fs/sun3d/data/SUNRGBD/kv1//s{number}/"
        )
    split = write(folder / "SUNRGBDtoolbox" / "traintestSUNRGBD" / "allsplit.mat", "")
    savemat(split, {key: np.array(paths, dtype=object) for key, paths in lists.items()})
    return folder


def embedded_images(page):
    found = re.findall(r'src="data:image/\w+;base64,(.*?)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]
