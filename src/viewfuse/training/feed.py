"""Serve one view's batches to the network, computing costly steps only once."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from viewfuse.models.backbones import TimmBackbone
from viewfuse.progress import Progress
from viewfuse.storage import cache_path, digest
from viewfuse.views.augment import Warp
from viewfuse.views.base import Reader, Store, View
from viewfuse.views.column import Column, Rows

CHUNK_NUMBERS = 2_000_000
MOST_CHUNK_ROWS = 1024


def in_chunks(rows: Rows, views: Iterable[View], device: torch.device) -> list[Rows]:
    """Batches for inference: small enough for a processor's cache, or large enough for a GPU."""
    numbers = CHUNK_NUMBERS * (1 if device.type == "cpu" else 8)
    size = min(max(numbers // max(view.sample_cost for view in views), 1), MOST_CHUNK_ROWS)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass(frozen=True)
class Feed:
    view: View
    reader: Reader
    store: Store
    device: torch.device
    from_files: bool = False
    embedded: Store | None = None

    def load(self, rows: Rows) -> Tensor:
        """The slow part, which uses no randomness and so may run ahead in another thread."""
        return (self.embedded or self.store)(rows)

    def prepare(
        self,
        batch: Tensor,
        warp: Warp | None = None,
        damage: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        batch = batch.to(self.device, non_blocking=True)
        if self.embedded is None:
            batch = self.reader.scale(batch)
            batch = self.reader.embed(damage(batch) if damage else batch)
        return self.view.augment(self.reader.finish(batch), warp)

    def uncached(self) -> Self:
        return replace(self, embedded=None)

    def in_bfloat16(self) -> Self:
        """With any frozen backbone's weights narrowed, which is faster than autocast."""
        backbones = [own for own in self.reader.modules() if isinstance(own, TimmBackbone)]
        if all(backbone.dtype == torch.bfloat16 for backbone in backbones):
            return self
        embed = copy.deepcopy(self.reader.embed)
        for module in embed.modules():
            if isinstance(module, TimmBackbone):
                module.net.bfloat16()
            elif hasattr(module, "fused_attn") and self.device.type == "cpu":
                vars(module)["fused_attn"] = False  # timm's switch; at our few tokens it is slower
        return replace(self, reader=Reader(self.reader.scale, embed, self.reader.finish))


def load_ahead(
    feeds: Sequence[Feed], batches: Iterable[Rows]
) -> Iterator[tuple[Rows, list[Tensor]]]:
    """Load each batch, decoding the next one's files while the caller works."""

    def load(rows: Rows) -> tuple[Rows, list[Tensor]]:
        return rows, [feed.load(rows) for feed in feeds]

    if not any(feed.from_files and feed.embedded is None for feed in feeds):
        yield from map(load, batches)
        return
    with ThreadPoolExecutor(1) as worker:
        pending = None
        for rows in batches:
            ready, pending = pending, worker.submit(load, rows)
            if ready:
                yield ready.result()
        if pending:
            yield pending.result()


def _weights_digest(module: nn.Module) -> str:
    state = hashlib.sha256()
    for tensor in module.state_dict().values():
        state.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return state.hexdigest()


@torch.no_grad()
def with_embeddings(
    feed: Feed, column: Column, rows: Rows, key: object, progress: Progress
) -> Feed:
    """Run the reader's costly step over `rows`, into a cache file that survives interruptions."""
    content = [column.digests[row] for row in rows]
    name = digest(feed.view.model_dump(), _weights_digest(feed.reader.embed), key, content)
    path = cache_path("embeddings", name, ".f32")
    path.parent.mkdir(parents=True, exist_ok=True)

    def embed(batch: Tensor) -> Tensor:
        return feed.reader.embed(feed.reader.scale(batch.to(feed.device))).float().cpu()

    shape = embed(feed.load(rows[:1])).shape[1:]
    with FileLock(path.with_suffix(".lock")):
        _append_missing(path, feed, rows, embed, 4 * shape.numel(), progress)
    values = np.memmap(path, np.float32, "r", shape=(len(rows), *shape)).view(np.ndarray)
    places = np.full(len(column), len(rows))  # out of range, should an unlisted row be asked for
    places[rows] = np.arange(len(rows))
    return replace(feed, embedded=lambda wanted: torch.from_numpy(values[places[wanted]]))


def _append_missing(
    path: Path,
    feed: Feed,
    rows: Rows,
    embed: Callable[[Tensor], Tensor],
    row_bytes: int,
    progress: Progress,
) -> None:
    chunks = in_chunks(rows, [feed.view], feed.device)
    with path.open("ab") as file:
        if (held := file.tell() // row_bytes) == len(rows):
            return
        whole = held // len(chunks[0])
        file.truncate(whole * len(chunks[0]) * row_bytes)
        title = f"Encoding {feed.view.name}"
        with progress.task(title, len(rows), whole * len(chunks[0])) as advance:
            for chunk, (batch,) in load_ahead([feed], chunks[whole:]):
                file.write(embed(batch).contiguous().numpy().tobytes())
                advance(len(chunk))
