"""The one training loop. Everything random in it derives from the seed and the step."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from viewfuse.config import Config
from viewfuse.errors import InputError
from viewfuse.training.bench import Bench
from viewfuse.training.damage import spoil
from viewfuse.training.feed import load_ahead
from viewfuse.training.inference import infer
from viewfuse.training.objective import (
    class_weights,
    learning_rate,
    make_optimizer,
    regularize,
    sample_losses,
)
from viewfuse.views.augment import Warp
from viewfuse.views.column import Rows

CURVE_POINTS = 12
CHECK_EVERY = 16  # steps between looks at the loss, each of which waits for the device


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    loss_steps: int = 0
    points: list[dict[str, float]] = field(default_factory=list)


def batch_shape(config: Config, count: int) -> tuple[int, int]:
    """The batch size and the batches per epoch. Each epoch leaves out a random remainder."""
    size = min(config.train.batch_size or 128, count)
    return size, count // size


def total_steps(config: Config, count: int) -> int:
    return config.train.steps or (config.train.epochs or 1) * batch_shape(config, count)[1]


class Trainer:
    def __init__(self, bench: Bench, config: Config, rows: Rows) -> None:
        self.bench, self.config, self.rows = bench, config, rows
        self.runtime = runtime = bench.runtime.at(config.train.precision)
        self.model, self.feeds = bench.prepare(config, rows)
        self.steps = total_steps(config, len(rows))
        self.size, self.per_epoch = batch_shape(config, len(rows))
        # Batch norm needs two samples in each process; with fewer, all take the whole batch.
        self.shares = runtime.world if self.size >= 2 * runtime.world else 1
        self.optimizer = make_optimizer(self.model.network, config.train)
        self.weights = class_weights(
            bench.targets[rows], len(bench.classes), config.train.class_balance
        ).to(runtime.device)
        self.history = History()

    def _batches(self) -> Iterator[Rows]:
        order, shuffled_for = self.rows, None
        for step in range(self.history.step, self.steps):
            epoch, place = divmod(step, self.per_epoch)
            if epoch != shuffled_for:
                order = np.random.default_rng([self.config.seed, epoch]).permutation(self.rows)
                shuffled_for = epoch
            batch = order[place * self.size : (place + 1) * self.size]
            yield batch[self.runtime.rank % self.shares :: self.shares]

    @torch.no_grad()
    def _inputs(self, batches: list[Tensor]) -> tuple[list[Tensor], Tensor | None]:
        options, flip = self.config.train, bool(self.config.images.flip)
        warp = Warp.draw(len(batches[0]), flip, self.runtime.device)
        views = [
            feed.view.spoil(feed.prepare(batch, warp), options)
            for feed, batch in zip(self.feeds, batches, strict=True)
        ]
        return spoil(views, options) if len(views) > 1 else (views, None)

    def run(self, stage: str, title: str, validation: Rows | None = None) -> History:
        """Train to the last step, going on from the stage's checkpoint if there is one."""
        runtime, network, options = self.runtime, self.model.network, self.config.train
        self._restore(stage)
        history = self.history
        marks = {-(-self.steps * point // CURVE_POINTS) for point in range(1, CURVE_POINTS + 1)}
        save_at = time.monotonic() + options.checkpoint_seconds
        losses: list[Tensor] = []
        with (
            runtime.seeded(),
            torch.enable_grad(),
            regularize(network, self.config, self.shares > 1) as regularizers,
            self.bench.progress.task(title, self.steps, history.step) as advance,
        ):
            forward: nn.Module = network.train()
            if runtime.world > 1:
                forward = DistributedDataParallel(network, find_unused_parameters=True)
            began = time.monotonic()
            for rows, batches in load_ahead(self.feeds, self._batches()):
                runtime.reseed(self.config.seed, history.step, runtime.rank)
                views, own = self._inputs(batches)
                labels = self.bench.targets[rows].to(runtime.device, non_blocking=True)
                with runtime.autocast():
                    output = forward(views)
                each = sample_losses(output, labels, own, options.label_smoothing)
                fit = (each * self.weights[labels]).sum() * (self.shares / self.size)
                loss = fit + regularizers.penalty(labels)
                for group in self.optimizer.param_groups:
                    group["lr"] = group["factor"] * learning_rate(options, history.step, self.steps)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                losses.append(loss.detach())
                history.step += 1
                if history.step % CHECK_EVERY and history.step not in marks:
                    continue
                advance(len(losses))
                self._account(losses, began)
                if history.step in marks:
                    self._record(stage, validation, regularizers.values)
                if runtime.from_leader(lambda: time.monotonic() >= save_at):  # noqa: B023
                    save_at = self._save(stage)
                losses, began = [], time.monotonic()
        network.eval()
        self.optimizer.zero_grad()
        self._require_finite(all(t.isfinite().all() for t in network.state_dict().values()))
        return history

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            raise Diverged(
                f"training diverged by step {self.history.step}: the loss is no longer finite. "
                "Lower train.learning_rate or the regularizers' lam. The last checkpoint is kept."
            )

    def _account(self, losses: list[Tensor], began: float) -> None:
        total = float(np.mean(self.runtime.gather(torch.stack(losses).sum().item())))
        self._require_finite(bool(np.isfinite(total)))
        self.history.loss_sum += total
        self.history.loss_steps += len(losses)
        self.history.seconds += time.monotonic() - began  # by now the device has caught up

    def _record(self, stage: str, validation: Rows | None, terms: dict[str, Tensor]) -> None:
        history = self.history
        point = {
            "epoch": history.step / self.per_epoch,
            "loss": history.loss_sum / history.loss_steps,
        }
        point |= {name: value.item() for name, value in terms.items()}
        if validation is not None and len(validation):
            self.model.network.eval()
            logits = infer(self.model, self.feeds, validation, self.runtime).logits
            right = logits.argmax(1) == self.bench.targets[validation]
            point["validation_accuracy"] = right.float().mean().item()
            self.model.network.train()
        history.points.append(point)
        history.loss_sum, history.loss_steps = 0.0, 0
        self.bench.progress.log({f"{stage}/{key}": v for key, v in point.items()}, history.step)

    def _save(self, stage: str) -> float:
        """Write a checkpoint, and say when the next is due: at most a twentieth of the time."""
        began = time.monotonic()
        if self.bench.journal.folder:
            tensors = {f"network/{k}": t for k, t in self.model.network.state_dict().items()}
            self._require_finite(all(tensor.isfinite().all() for tensor in tensors.values()))
            for index, state in self.optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer/{index}/{key}": tensor for key, tensor in state.items()}
            self.bench.journal.save_checkpoint(stage, tensors, asdict(self.history))
        now, wanted = time.monotonic(), self.config.train.checkpoint_seconds
        return now + (max(wanted, 20 * (now - began)) if wanted else 0)

    def _restore(self, stage: str) -> None:
        if (checkpoint := self.bench.journal.load_checkpoint(stage)) is None:
            return
        tensors, history = checkpoint
        weights, state = {}, dict[int, dict[str, Tensor]]()
        parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        for name, tensor in tensors.items():
            owner, _, key = name.partition("/")
            if owner == "network":
                weights[key] = tensor
                continue
            index, key = key.split("/")
            if tensor.ndim:  # fused optimizers need their state laid out like the parameter
                tensor = torch.empty_like(parameters[int(index)]).copy_(tensor)
            state.setdefault(int(index), {})[key] = tensor
        self.model.network.load_state_dict(weights)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.history = History(**history)


class Diverged(InputError):
    """The loss or the weights stopped being finite."""
