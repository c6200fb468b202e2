"""Everything that several trainings on one dataset share."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from viewfuse.config import Config
from viewfuse.data.dataset import Dataset
from viewfuse.models.scaling import Tame
from viewfuse.progress import Progress
from viewfuse.storage import digest
from viewfuse.training.feed import Feed, in_chunks, with_embeddings
from viewfuse.training.journal import Journal
from viewfuse.training.model import Encoders, Model
from viewfuse.training.runtime import Runtime
from viewfuse.views.base import Reader, View
from viewfuse.views.column import Rows
from viewfuse.views.kinds import KINDS


@dataclass
class Bench:
    """`visible` lists the rows that costly steps are computed for."""

    dataset: Dataset
    visible: Rows
    runtime: Runtime
    progress: Progress = field(default_factory=Progress)
    journal: Journal = field(default_factory=Journal)
    encoders: Encoders = field(default_factory=dict)
    _latest: dict[tuple[str, str], tuple[str, Any]] = field(default_factory=dict, init=False)

    @cached_property
    def classes(self) -> list[str]:
        return self.dataset.classes

    @cached_property
    def targets(self) -> Tensor:
        return torch.from_numpy(self.dataset.targets(self.classes))

    def _reuse(self, slot: tuple[str, str], key: object, make: Callable[[], Any]) -> Any:
        """Keep one result per slot, so that memory does not grow with the number of trainings."""
        if self._latest.get(slot, ("",))[0] != digest(key):
            self._latest.pop(slot, None)
            self._latest[slot] = digest(key), make()
        return self._latest[slot][1]

    def _fit(
        self, module: nn.Module, feed: Feed, rows: Rows, step: Callable[[Tensor], Tensor]
    ) -> None:
        def chunks() -> Iterator[tuple[Tensor, Tensor]]:
            for chunk in in_chunks(rows, [feed.view], torch.device("cuda")):
                yield step(feed.load(chunk).to(feed.device)).cpu(), self.targets[chunk]

        if (fit := getattr(module, "fit", None)) is not None:
            module.cpu()  # statistics need float64, which not every device has
            fit(chunks)
            module.to(feed.device)

    def _embedding_feed(self, view: View, config: Config, rows: Rows) -> Feed:
        column, device = self.dataset.views[view.name], self.runtime.device
        memory = config.data.memory_gb * 2**30 / len(self.dataset.views)
        store = self._reuse((view.name, "store"), view, lambda: view.open(column, memory))
        with self.runtime.seeded("reader", view.name):
            reader = view.reader(config, fresh=True).to(device).eval()
        feed = Feed(view, reader, store, device, column.in_files)
        self._fit(reader.scale, feed, rows, lambda batch: batch)
        self._fit(reader.embed, feed, rows, reader.scale)
        if not view.embeds_once:
            return feed
        fast = feed.in_bfloat16() if config.train.precision == "bfloat16" else feed
        cached = with_embeddings(
            fast, column, self.visible, config.images.backbone_size, self.progress
        )
        return replace(feed, embedded=cached.embedded)

    def feed(self, name: str, config: Config, rows: Rows) -> Feed:
        """One view's feed, with all of its preprocessing fitted on `rows`."""
        column = self.dataset.views[name]
        view = KINDS[column.kind].fit(name, column, rows, config)
        # A frozen backbone learns nothing from the rows, so its features serve every split.
        fitted_on = None if getattr(view, "frozen", False) else rows.tobytes()
        key = view, fitted_on, config.images.backbone_size, config.train.precision
        feed: Feed = self._reuse(
            (name, "feed"), key, lambda: self._embedding_feed(view, config, rows)
        )
        finish = copy.deepcopy(feed.reader.finish)
        self._fit(finish, feed, rows, lambda batch: batch)
        return replace(feed, reader=Reader(feed.reader.scale, feed.reader.embed, finish))

    @torch.no_grad()
    def prepare(self, config: Config, rows: Rows) -> tuple[Model, list[Feed]]:
        """An untrained model whose preprocessing is fitted on `rows`, and its feeds."""
        feeds = [self.feed(name, config, rows) for name in config.data.only or self.dataset.views]
        views, readers = [feed.view for feed in feeds], [feed.reader for feed in feeds]
        with self.runtime.seeded(config.seed, "weights"):
            model = Model(views, readers, self.classes, config, True, copy.deepcopy(self.encoders))
            for feed, encoder in zip(feeds, getattr(model.network, "encoders", []), strict=False):
                for tame in (module for module in encoder.modules() if isinstance(module, Tame)):
                    tame.load_state_dict(self._tame(tame, feed, config, rows))
        return model.to(self.runtime.device), feeds

    def _tame(self, tame: Tame, feed: Feed, config: Config, rows: Rows) -> dict[str, Tensor]:
        def fit() -> dict[str, Tensor]:
            with self.runtime.seeded("tame"):
                self._fit(tame, feed, rows, lambda batch: feed.prepare(batch))
            return tame.state_dict()

        key = feed.view, rows.tobytes(), config.images.backbone_size
        return self._reuse((feed.view.name, "tame"), key, fit)
