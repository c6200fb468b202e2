"""The one training loop. Everything random in it derives from the seed and the step."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from viewfuse.data import Rows
from viewfuse.errors import Diverged, is_out_of_memory
from viewfuse.evaluation import accuracy
from viewfuse.inference import CLEAN, Corruption, predict
from viewfuse.learners.base import Stage
from viewfuse.learners.context import FitContext
from viewfuse.learners.corruption import corrupt_views
from viewfuse.learners.network import objective
from viewfuse.learners.network.build import build_classifier
from viewfuse.learners.network.plan import Schedule
from viewfuse.models.network import Network
from viewfuse.regularizers import Attachment
from viewfuse.runtime import to_device
from viewfuse.settings import Settings
from viewfuse.views import ViewLoader, Warp, load_ahead

CURVE_POINTS = 12
CHECK_EVERY = 16  # steps between looks at the loss, each of which waits for the device
CHECKPOINT_TIME_SHARE = 0.05
MIN_PART = 2  # samples, which batch norm needs
BYTES_PER_NUMBER = 900  # of an image that is fine-tuned on: 570 for DINOv2-S, and room to spare


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    loss_steps: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    parts: int = 1
    """How many pieces each batch goes in, to fit the device's memory."""


class Trainer:
    def __init__(
        self,
        context: FitContext,
        plan: Settings,
        rows: Rows,
        loaders: list[ViewLoader] | None = None,
    ) -> None:
        self.context, self.plan, self.rows = context, plan, rows
        self.schedule = schedule = Schedule.of(plan)
        self.runtime = runtime = context.runtime.with_precision(schedule.precision)
        self.loaders = loaders or context.loaders(plan, rows)
        self.classifier = build_classifier(context, plan, self.loaders, rows)
        assert isinstance(self.classifier.head, Network)
        self.network = self.classifier.head
        if runtime.world_size > 1 and runtime.device.type == "cuda":
            from timm.layers import convert_sync_batchnorm  # it knows timm's own kinds too

            convert_sync_batchnorm(self.network)
        self.steps = schedule.total_steps(len(rows))
        self.batch_size = min(schedule.batch_size, len(rows))
        # Batch norm needs two samples in each process; with fewer, all take the whole batch.
        self.shards = runtime.world_size if self.batch_size >= 2 * runtime.world_size else 1
        self.optimizer = objective.make_optimizer(self.network, schedule)
        needs_scaling = runtime.precision == "float16"  # small gradients would round to zero
        self.scaler = torch.GradScaler(
            runtime.device.type if needs_scaling else "cpu", enabled=needs_scaling
        )
        self.sample_weights = context.sample_weights(plan, rows)
        self.history = History(parts=self._parts_to_fit())

    def _parts_to_fit(self) -> int:
        """A first guess. MPS would swap rather than fail, and a process cannot retry alone."""
        tuned = [x.view for x in self.loaders if x.view.encoder_mode == "fine-tuned"]
        numbers = sum(view.sample_cost for view in tuned) * self.batch_size / self.shards
        parts = math.ceil(
            numbers * BYTES_PER_NUMBER / min(self.runtime.gather(self.runtime.memory))
        )
        return max(parts, 1)

    def logits(self, rows: Rows, corruption: Corruption = CLEAN) -> Tensor:
        return predict(self.classifier, self.loaders, rows, self.runtime, corruption).logits

    def _batches(self) -> Iterator[Rows]:
        order, shuffled_for = self.rows, None
        for step in range(self.history.step, self.steps):
            epoch, index = divmod(step, self.schedule.batches_per_epoch(len(self.rows)))
            if epoch != shuffled_for:
                order = np.random.default_rng([self.plan.seed, epoch]).permutation(self.rows)
                shuffled_for = epoch
            batch = order[index * self.batch_size : (index + 1) * self.batch_size]
            yield batch[self.runtime.rank % self.shards :: self.shards]

    @torch.no_grad()
    def _features(self, batches: list[Tensor], rows: Rows) -> tuple[list[Tensor], Tensor | None]:
        warp = Warp.draw(len(batches[0]), bool(self.plan.images.flip), self.runtime.device)
        views = [
            loader.view.corrupt_for_training(loader.features(batch, warp), self.schedule)
            for loader, batch in zip(self.loaders, batches, strict=True)
        ]
        if len(views) == 1:
            return views, None
        present = np.stack([loader.data.present[rows] for loader in self.loaders])
        return corrupt_views(
            views, present, [x.view.noise_scale for x in self.loaders], self.schedule
        )

    def _data_loss(
        self, forward: nn.Module, batches: list[Tensor], rows: Rows, labels: Tensor
    ) -> Tensor:
        views, informative = self._features(batches, rows)
        with self.runtime.autocast():
            output = forward(views)
        losses = objective.sample_losses(output, labels, informative, self.schedule.label_smoothing)
        weights = to_device(self.sample_weights[rows], self.runtime.device)
        return (losses * weights).sum() * (self.shards / self.batch_size)

    def _backward(
        self, forward: nn.Module, regularizers: Attachment, rows: Rows, batches: list[Tensor]
    ) -> Tensor:
        """Add up the batch's gradients, piece by piece, and return its loss."""
        self.runtime.reseed(self.plan.seed, self.history.step, self.runtime.rank)
        self.optimizer.zero_grad()
        parts = max(min(self.history.parts, self.batch_size // self.shards // MIN_PART), 1)
        losses = []
        for part in (slice(start, None, parts) for start in range(parts)):
            labels = to_device(self.context.targets[rows[part]], self.runtime.device)
            loss = self._data_loss(forward, [x[part] for x in batches], rows[part], labels)
            loss = loss + regularizers.penalty(labels) / parts
            self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return sum(losses[1:], losses[0])

    def _step(
        self, forward: nn.Module, regularizers: Attachment, rows: Rows, batches: list[Tensor]
    ) -> Tensor:
        """If the device runs out of memory, the batch goes in more pieces from then on."""
        rate = objective.learning_rate(self.schedule, self.history.step, self.steps)
        for group in self.optimizer.param_groups:
            group["lr"] = group["factor"] * rate
        while True:
            try:
                loss = self._backward(forward, regularizers, rows, batches)
                break
            except RuntimeError as error:
                can_split = len(rows) // self.history.parts >= 2 * MIN_PART
                if not (is_out_of_memory(error) and can_split and self.runtime.world_size == 1):
                    raise
            self.history.parts *= 2
            self.context.progress.status(
                f"Memory ran out, so each batch now goes in {self.history.parts} pieces."
            )
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def run(self, stage: Stage, validation: Rows | None = None) -> History:
        """Train to the last step, resuming from the stage's checkpoint if there is one."""
        if checkpoint := self.context.checkpoints.load(stage.key):
            self.network.load_state_dict(checkpoint["network"])
            self.optimizer.load_state_dict(checkpoint["optimizer"])
            self.scaler.load_state_dict(checkpoint.get("scaler", {}))
            self.history = History(**checkpoint["history"])
        runtime, history, losses = self.runtime, self.history, list[Tensor]()
        curve_steps = {math.ceil(self.steps * (i + 1) / CURVE_POINTS) for i in range(CURVE_POINTS)}
        save_at = time.monotonic() + self.schedule.checkpoint_seconds
        with (
            runtime.seeded(),
            torch.enable_grad(),
            objective.regularize(self.network, self.plan, self.shards > 1) as regularizers,
            self.context.progress.task(stage.title, self.steps, history.step) as advance,
        ):
            forward: nn.Module = self.network.train()
            if runtime.world_size > 1:
                forward = DistributedDataParallel(self.network, find_unused_parameters=True)
            began = time.monotonic()
            for rows, batches in load_ahead(self.loaders, self._batches()):
                losses.append(self._step(forward, regularizers, rows, batches))
                history.step += 1
                if history.step % CHECK_EVERY and history.step not in curve_steps:
                    continue
                advance(len(losses))
                self._add_up(losses, began)
                if history.step in curve_steps:
                    self._record(stage, validation, regularizers.values)
                if runtime.on_main(lambda: time.monotonic() >= save_at):  # noqa: B023
                    save_at = self._save(stage)
                losses, began = [], time.monotonic()
        self.network.eval().zero_grad()
        self._require_finite(*self.network.state_dict().values())
        return history

    def _require_finite(self, *tensors: Tensor) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise Diverged(
                f"training diverged by step {self.history.step}: the loss is no longer finite. "
                "Lower train.learning_rate or the regularizers' lam. The last checkpoint is kept."
            )

    def _add_up(self, losses: list[Tensor], began: float) -> None:
        total = float(np.mean(self.runtime.gather(torch.stack(losses).sum().item())))
        self._require_finite(torch.tensor(total))
        self.history.loss_sum += total
        self.history.loss_steps += len(losses)
        self.history.seconds += time.monotonic() - began  # by now the device has caught up

    def _record(self, stage: Stage, validation: Rows | None, terms: dict[str, Tensor]) -> None:
        history = self.history
        epoch = history.step / self.schedule.batches_per_epoch(len(self.rows))
        point = {"epoch": epoch, "loss": history.loss_sum / history.loss_steps}
        point |= {name: value.item() for name, value in terms.items()}
        if validation is not None and len(validation):
            self.network.eval()
            targets = self.context.targets[validation]
            point["validation_accuracy"] = accuracy(self.logits(validation), targets)
            self.network.train()
        history.curve.append(point)
        history.loss_sum, history.loss_steps = 0.0, 0
        if self.context.tracker:
            self.context.tracker({f"{stage.key}/{k}": v for k, v in point.items()}, history.step)

    def _save(self, stage: Stage) -> float:
        """Write a checkpoint, and say when the next is due."""
        began, weights = time.monotonic(), self.network.state_dict()
        if self.context.checkpoints.folder:
            self._require_finite(*weights.values())
            state = {"network": weights, "optimizer": self.optimizer.state_dict()}
            state["scaler"] = self.scaler.state_dict()
            self.context.checkpoints.save(stage.key, state | {"history": asdict(self.history)})
        now, interval = time.monotonic(), self.schedule.checkpoint_seconds
        return now + (max(interval, (now - began) / CHECKPOINT_TIME_SHARE) if interval else 0)
