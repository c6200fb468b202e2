"""CIFAR, MNIST and SVHN, as they are downloaded."""

import gzip
import pickle
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from viewfuse.data import Dataset, ViewData, texts
from viewfuse.errors import InputError, format_list, reading
from viewfuse.formats.matlab import load_mat
from viewfuse.loading.named_splits import join_splits
from viewfuse.loading.request import ReadRequest

FIX = "Download and unpack it again."
SVHN_VALIDATION = {"train": 400, "extra": 200}  # per class, as in the Min-Max paper
Files = dict[str, Path]
"""One folder's files, by their names less any .gz."""


def _part(source: Path, images: Any, labels: Any) -> Dataset:
    views = {"image": ViewData("image", np.ascontiguousarray(images))}
    return Dataset(source, views, texts(labels))


class _PickledArray:
    """Takes a NumPy array's place while unpickling, and keeps only its layout and bytes."""

    def __init__(self, *_: object) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def pixels(self) -> Any:
        _, shape, _, by_column, content = self.state
        content = content.encode("latin1") if isinstance(content, str) else content
        return np.frombuffer(content, np.uint8).reshape(shape, order="F" if by_column else "C")


class _DataUnpickler(pickle.Unpickler):
    """Builds containers, numbers, text and bytes, and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("numpy") and name in ("_reconstruct", "ndarray", "dtype"):
            return _PickledArray
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: str(text).encode("latin1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = _DataUnpickler(file, encoding="latin1").load()
    return {key.decode() if isinstance(key, bytes) else key: content[key] for key in content}


def _cifar_batch(path: Path, names: list[str] | None, label_bytes: int) -> tuple[Any, Any]:
    with reading(path, "a CIFAR batch", FIX):
        if path.suffix == ".bin":
            records = np.fromfile(path, np.uint8).reshape(-1, label_bytes + 3072)
            labels, pixels = records[:, label_bytes - 1], records[:, label_bytes:]
        else:
            batch = _unpickle(path)
            labels = np.array(batch["labels" if label_bytes == 1 else "fine_labels"])
            pixels = batch["data"].pixels()
        images = pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1)
        return images, labels if names is None else np.array(names)[labels]


def _cifar_names(found: Files) -> list[str] | None:
    for name in ("batches.meta.txt", "fine_label_names.txt", "batches.meta", "meta"):
        if name in found:
            with reading(found[name], "CIFAR's class names", FIX):
                if name.endswith(".txt"):
                    return found[name].read_text(encoding="utf-8-sig").split()
                meta = _unpickle(found[name])
                return list(meta.get("label_names") or meta["fine_label_names"])
    return None


def _read_cifar(path: Path, found: Files, names: list[str], request: ReadRequest) -> Dataset:
    first, test = names
    ten = first.startswith("data_batch")
    train = [first.replace("1", str(n)) for n in range(1, 6)] if ten else [first]
    classes, parts = _cifar_names(found), {}
    for split, batch_names in (("train", train), ("test", [test])):
        files = [found[name] for name in batch_names if name in found]
        batches = [_cifar_batch(file, classes, 1 if ten else 2) for file in files]
        parts[split] = _part(path, *map(np.concatenate, zip(*batches, strict=True)))
    absent = [name for name in train if name not in found]
    notes = [f"This copy of CIFAR-10 lacks {format_list(absent)}."] if absent else []
    return replace(join_splits(path, parts), mirror_safe=True).with_notes(*notes)


def _read_idx(path: Path) -> Any:
    opener = gzip.open if path.suffix == ".gz" else open
    with reading(path, "an MNIST file", FIX), opener(path, "rb") as file:
        _, kind, axes = struct.unpack(">HBB", file.read(4))
        if kind != 8 or axes not in (1, 3):
            raise ValueError("its header is not that of labels or images")
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
        if not 0 < np.prod(shape, dtype=float) <= 2**31:
            raise ValueError(f"its header claims the shape {shape}")
        return np.frombuffer(file.read(int(np.prod(shape))), np.uint8).reshape(shape)


def _read_mnist(path: Path, found: Files, names: list[str], request: ReadRequest) -> Dataset:
    train, train_labels, test, test_labels = (_read_idx(found[name]) for name in names)
    parts = {"train": (train, train_labels), "test": (test, test_labels)}
    return join_splits(path, {s: _part(path, x[..., None], y) for s, (x, y) in parts.items()})


def _read_svhn(path: Path, found: Files, _: list[str], request: ReadRequest) -> Dataset:
    parts, held = {}, []
    names = [name for name in ("train", "extra", "test") if f"{name}_32x32.mat" in found]
    ignored = request.ignored(["train", "extra", "test"])
    for name in [name for name in names if name not in ignored]:
        file = found[f"{name}_32x32.mat"]
        content = load_mat(file)
        with reading(file, "an SVHN file", FIX):
            digits = np.ravel(content["y"]).astype(int) % 10  # 10 stands for the digit 0
            parts[name] = _part(file, np.moveaxis(content["X"], -1, 0), digits)
        chosen = np.zeros(len(digits), dtype=bool)
        for digit in range(10):
            rows = np.random.default_rng(digit).permutation(np.flatnonzero(digits == digit))
            chosen[rows[: min(SVHN_VALIDATION.get(name, 0), len(rows) // 5)]] = True
        held.append(np.where(chosen, "validation", "test" if name == "test" else "train"))
    return replace(join_splits(path, parts), splits=texts(np.concatenate(held)))


class _Layout(NamedTuple):
    title: str
    read: Callable[[Path, Files, list[str], ReadRequest], Dataset]
    names: list[str]


_IDX_PARTS = ("images-idx3", "labels-idx1")
_IDX = [f"{split}-{part}-ubyte" for split in ("train", "t10k") for part in _IDX_PARTS]
_LAYOUTS = [
    _Layout("CIFAR-10", _read_cifar, ["data_batch_1.bin", "test_batch.bin"]),
    _Layout("CIFAR-10", _read_cifar, ["data_batch_1", "test_batch"]),
    _Layout("CIFAR-100", _read_cifar, ["train.bin", "test.bin"]),
    _Layout("CIFAR-100", _read_cifar, ["train", "test"]),
    _Layout("MNIST", _read_mnist, _IDX),
    _Layout("MNIST", _read_mnist, [name.replace("-idx", ".idx") for name in _IDX]),
    _Layout("SVHN", _read_svhn, ["train_32x32.mat", "test_32x32.mat"]),
]


def read_classics(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    """The one data set in `path` itself, or else the one below it."""
    marks = {layout.names[0] for layout in _LAYOUTS}
    held: dict[tuple[Path, str], tuple[_Layout, Files]] = {}
    for folder in dict.fromkeys(f.parent for f in files if f.name.removesuffix(".gz") in marks):
        found = {f.name.removesuffix(".gz"): f for f in reversed(files) if f.parent == folder}
        for layout in _LAYOUTS:
            if all(name in found for name in layout.names):
                held.setdefault((folder, layout.title), (layout, found))
    if not (places := [place for place in held if place[0] == path] or list(held)):
        return None
    if len(places) > 1:
        listed = format_list([f"{title} in {folder}" for folder, title in places])
        raise InputError(
            f"{path}: holds several data sets ({listed}). Give a folder that holds only one."
        )
    layout, found = held[places[0]]
    return layout.read(path, found, layout.names, request)
