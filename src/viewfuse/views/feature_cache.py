"""Keep a slow encoder's output on disk, so that each sample is encoded once."""

import hashlib
import zlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from filelock import FileLock
from torch import nn

from viewfuse.data import Rows, item_digest
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.storage import cache_path, digest
from viewfuse.views.loader import ViewLoader, in_chunks, load_ahead


def _weights_digest(module: nn.Module) -> str:
    state = hashlib.sha256()
    for tensor in module.state_dict().values():
        state.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return state.hexdigest()


def _keep_sound_chunks(file: BinaryIO, sums: Path, sizes: list[int]) -> int:
    """Cut the file at the first chunk that is torn or damaged, and say how many are left."""
    expected, done = sums.read_bytes() if sums.exists() else b"", 0
    file.seek(0)
    for size in sizes:
        if zlib.crc32(file.read(size)).to_bytes(4) != expected[4 * done : 4 * done + 4]:
            break
        done += 1
    if done < len(sizes):
        file.truncate(sum(sizes[:done]))
        sums.write_bytes(expected[: 4 * done])
    return done


@torch.no_grad()
def with_cached_features(
    loader: ViewLoader, rows: Rows, runtime: Runtime, progress: Progress
) -> ViewLoader:
    """A loader for `rows` that reads the cache, if its view has one. The file is keyed by the
    view's settings, the encoder's weights and the samples' contents, and survives interruptions.
    """
    if not loader.view.caches_features:
        return loader
    source = replace(loader, cached=None).in_precision_of(runtime)
    contents = item_digest(loader.data.digests[rows])
    steps = nn.ModuleList([source.preprocessor.scale, source.preprocessor.encode])
    key = digest(loader.view.model_dump(), _weights_digest(steps), contents)
    path = cache_path("embeddings", key, ".f32")
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = source.encode(source.load(rows[:1])).shape[1:]
    chunks = in_chunks(rows, [loader.view], large=loader.device.type != "cpu")
    with FileLock(path.with_suffix(".lock")), path.open("a+b") as file:
        sums = path.with_suffix(".crc32")
        done = _keep_sound_chunks(file, sums, [4 * shape.numel() * len(x) for x in chunks])
        title, done_rows = f"Encoding {loader.view.name}", sum(map(len, chunks[:done]))
        with progress.task(title, len(rows), done_rows) as bar, sums.open("ab") as sums_file:
            for chunk, (batch,) in load_ahead([source], chunks[done:]):
                content = source.encode(batch).float().cpu().contiguous().numpy().tobytes()
                file.write(content)
                sums_file.write(zlib.crc32(content).to_bytes(4))
                sums_file.flush()
                bar(len(chunk))
    values = np.memmap(path, np.float32, "r", shape=(len(rows), *shape)).view(np.ndarray)
    positions = np.full(len(loader.data), len(rows))  # out of range, for a row that is not listed
    positions[rows] = np.arange(len(rows))
    return replace(loader, cached=lambda wanted: torch.from_numpy(values[positions[wanted]]))
