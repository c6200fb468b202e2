"""CIFAR, MNIST and SVHN, as they are downloaded."""

import gzip
import pickle
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from viewfuse.data.dataset import Dataset, Request, join_splits, texts
from viewfuse.data.matfile import load_mat
from viewfuse.errors import reading
from viewfuse.views.column import Column

FIX = "Download and unpack it again."
SVHN_VALIDATION = {"train": 400, "extra": 200}  # per class, as in the Min-Max paper


def _beside(files: list[Path], *names: str) -> dict[str, Path]:
    """The files, by name, of the folder that holds all of `names`."""
    for path in files:
        if path.name.removesuffix(".gz") == names[0]:
            found = {
                f.name.removesuffix(".gz"): f for f in reversed(files) if f.parent == path.parent
            }
            if all(name in found for name in names):
                return found
    return {}


def _part(source: Path, images: Any, labels: Any) -> Dataset:
    return Dataset(source, {"image": Column("image", np.ascontiguousarray(images))}, texts(labels))


class _PickledArray:
    """Takes a NumPy array's place while unpickling, and keeps only its bytes."""

    def __init__(self, *_: object) -> None:
        self.content = b""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        last = state[-1]
        self.content = last.encode("latin1") if isinstance(last, str) else last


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
            pixels = np.frombuffer(batch["data"].content, np.uint8)
        images = pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1)
        return images, labels if names is None else np.array(names)[labels]


def _cifar_names(found: dict[str, Path]) -> list[str] | None:
    for name in ("batches.meta.txt", "fine_label_names.txt", "batches.meta", "meta"):
        if name in found:
            with reading(found[name], "CIFAR's class names", FIX):
                if name.endswith(".txt"):
                    return found[name].read_text(encoding="utf-8-sig").split()
                meta = _unpickle(found[name])
                return list(meta.get("label_names") or meta["fine_label_names"])
    return None


def read_cifar(path: Path, files: list[Path], request: Request) -> Dataset | None:
    for suffix in (".bin", ""):
        for first, test, label_bytes in (("data_batch_1", "test_batch", 1), ("train", "test", 2)):
            if not (found := _beside(files, first + suffix, test + suffix)):
                continue
            train = [f"data_batch_{n}" for n in range(1, 6)] if label_bytes == 1 else [first]
            names, parts = _cifar_names(found), {}
            for split, stems in (("train", train), ("test", [test])):
                paths = [found[stem + suffix] for stem in stems if stem + suffix in found]
                batches = [_cifar_batch(batch, names, label_bytes) for batch in paths]
                parts[split] = _part(path, *map(np.concatenate, zip(*batches, strict=True)))
            return replace(join_splits(path, parts), mirror_safe=True)
    return None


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


def read_mnist(path: Path, files: list[Path], request: Request) -> Dataset | None:
    for mark in "-.":
        names = [
            f"{s}-{what}-ubyte"
            for s in ("train", "t10k")
            for what in (f"images{mark}idx3", f"labels{mark}idx1")
        ]
        if found := _beside(files, *names):
            train, train_labels, test, test_labels = (_read_idx(found[name]) for name in names)
            parts = {"train": (train, train_labels), "test": (test, test_labels)}
            return join_splits(
                path, {s: _part(path, x[..., None], y) for s, (x, y) in parts.items()}
            )
    return None


def read_svhn(path: Path, files: list[Path], request: Request) -> Dataset | None:
    if not (found := _beside(files, "train_32x32.mat", "test_32x32.mat")):
        return None
    parts, held = {}, []
    names = [name for name in ("train", "extra", "test") if f"{name}_32x32.mat" in found]
    for name in [name for name in names if name not in request.options.ignore]:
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
