"""Keep a slow encoder's output on disk, so that each sample is encoded once."""

import hashlib
from dataclasses import replace

import numpy as np
import torch
from filelock import FileLock
from torch import nn

from viewfuse.data import Rows
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.storage import cache_path, digest
from viewfuse.views.loader import ViewLoader, in_chunks, load_ahead


def _weights_digest(module: nn.Module) -> str:
    state = hashlib.sha256()
    for tensor in module.state_dict().values():
        state.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return state.hexdigest()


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
    contents = [loader.data.digests[row] for row in rows]
    key = digest(loader.view.model_dump(), _weights_digest(source.preprocessor.encode), contents)
    path = cache_path("embeddings", key, ".f32")
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = source.encode(source.load(rows[:1])).shape[1:]
    chunks = in_chunks(rows, [loader.view], large=loader.device.type != "cpu")
    with FileLock(path.with_suffix(".lock")), path.open("ab") as file:
        row_bytes, chunk_rows = 4 * shape.numel(), len(chunks[0])
        if (stored_rows := file.tell() // row_bytes) != len(rows):
            done = stored_rows // chunk_rows  # a partly written chunk is done again
            file.truncate(done * chunk_rows * row_bytes)
            with progress.task(f"Encoding {loader.view.name}", len(rows), done * chunk_rows) as bar:
                for chunk, (batch,) in load_ahead([source], chunks[done:]):
                    file.write(source.encode(batch).float().cpu().contiguous().numpy().tobytes())
                    bar(len(chunk))
    values = np.memmap(path, np.float32, "r", shape=(len(rows), *shape)).view(np.ndarray)
    positions = np.full(len(loader.data), len(rows))  # out of range, for a row that is not listed
    positions[rows] = np.arange(len(rows))
    return replace(loader, cached=lambda wanted: torch.from_numpy(values[positions[wanted]]))
