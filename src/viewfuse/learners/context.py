"""What a learner is given: the data, the machine, and each view's features on request."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from viewfuse.checkpoints import CheckpointStore
from viewfuse.data import Dataset, Rows
from viewfuse.evaluation import balanced_sample
from viewfuse.inference import Classifier
from viewfuse.models.backbones import Weights
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.settings import Settings
from viewfuse.storage import digest
from viewfuse.views import Preprocessor, View, ViewLoader, fit_views, with_encoded_rows

# Enough to show what ordinary samples of each class are like.
REPAIR_ROWS_PER_CLASS, MIN_REPAIR_ROWS, MAX_REPAIR_ROWS = 12, 128, 1000
Encoders = Mapping[str, nn.Module]
"""The user's own modules, by view."""
Tracker = Callable[[dict[str, float], int], None]
"""Takes training metrics and their step."""


def first_weights(settings: Settings) -> Weights:
    return Weights(settings.model.pretrained, settings.model.weights)


@dataclass
class FitContext:
    """Shared by all fits on one dataset, so that slow preprocessing is done once."""

    dataset: Dataset
    rows: Rows
    """The samples whose features are cached, which may include test rows."""
    runtime: Runtime
    progress: Progress = field(default_factory=Progress)
    checkpoints: CheckpointStore = field(default_factory=CheckpointStore)
    encoders: Encoders = field(default_factory=dict)
    tracker: Tracker | None = None
    latest: dict[object, tuple[str, Any]] = field(default_factory=dict)

    @cached_property
    def targets(self) -> Tensor:
        """Each sample's index in `dataset.classes`."""
        return torch.from_numpy(self.dataset.targets(self.dataset.classes))

    def sample_weights(self, settings: Settings, rows: Rows) -> Tensor:
        """Each sample's own weight times its class's, with a mean of 1 over the `rows`."""
        given, labels = self.dataset.weights, self.targets.clamp_min(0)
        sizes = torch.bincount(labels[rows], minlength=int(labels.max()) + 1).clamp_min(1)
        weights = sizes[labels].double() ** -settings.train.class_balance
        weights = weights if given is None else weights * torch.tensor(given)
        return (weights / weights[rows].mean()).float()

    def reuse(self, slot: object, key: object, make: Callable[[], Any]) -> Any:
        """Keep one result per slot, so that memory does not grow with the number of fits."""
        if self.latest.get(slot, ("",))[0] != digest(key):
            self.latest.pop(slot, None)  # free the old one before making the new
            self.latest[slot] = digest(key), make()
        return self.latest[slot][1]

    @torch.no_grad()
    def loaders(self, settings: Settings, rows: Rows) -> list[ViewLoader]:
        """A loader of features for each view in use, with all preprocessing fitted on `rows`."""
        loaders = []
        for view in fit_views(self.dataset, rows, settings):
            # A frozen encoder learns nothing from the rows, so its features serve every split.
            fitted_on = None if view.encoder_mode == "frozen" else rows.tobytes()
            key = view, fitted_on, first_weights(settings)
            loader = self.reuse(view.name, key, partial(self._encoded, view, settings, rows))
            shared, finish = loader.preprocessor, copy.deepcopy(loader.preprocessor.finish)
            loader.fit(finish, rows, nn.Identity())
            preprocessor = Preprocessor(shared.scale, shared.encode, finish, shared.repair)
            loaders.append(replace(loader, preprocessor=preprocessor))
        return loaders

    def _encoded(self, view: View, settings: Settings, rows: Rows) -> ViewLoader:
        data, device = self.dataset.views[view.name], self.runtime.device
        memory = settings.data.memory_gb * 2**30 / len(self.dataset.views)
        raw = self.reuse((view.name, "raw"), view, lambda: view.open(data, memory))
        with self.runtime.seeded("reader", view.name):
            preprocessor = view.preprocessor(first_weights(settings)).to(device).eval()
        loader = ViewLoader(view, preprocessor, data, raw, device)
        loader.fit(preprocessor.scale, rows, nn.Identity())
        if hasattr(preprocessor.repair, "fit"):
            count = min(
                max(REPAIR_ROWS_PER_CLASS * len(self.dataset.classes), MIN_REPAIR_ROWS),
                MAX_REPAIR_ROWS,
            )
            some = balanced_sample(rows[data.present[rows]], self.targets, count)
            loader.fit(preprocessor.repair, some, preprocessor.scale, self.targets[some])
        loader.fit(preprocessor.encode, rows, preprocessor.scale)
        return with_encoded_rows(loader, self.rows, memory, self.runtime, self.progress)

    def classifier(self, loaders: list[ViewLoader], head: nn.Module) -> Classifier:
        views, preprocessors = [x.view for x in loaders], [x.preprocessor for x in loaders]
        return Classifier(views, preprocessors, head, self.dataset.classes).to(self.runtime.device)
