"""A plain PyTorch training loop, as a user of `attach` would write one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.attach.datasets import Samples

Penalty = Callable[[Tensor], Tensor]

torch.set_flush_denormal(True)  # a memorised batch's gradients underflow, which slows a CPU down


@dataclass(frozen=True)
class Recipe:
    """The learning rate drops tenfold after 80% of the steps."""

    optimizer: Literal["sgd", "adamw"]
    learning_rate: float
    weight_decay: float
    steps: int
    batch_size: int
    augment: bool = False
    bfloat16: bool = False


def _batches(count: int, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    while True:
        order = torch.randperm(count, generator=generator)
        yield from order[: count - count % size].split(size)


def _shift_and_flip(images: Tensor, generator: torch.Generator) -> Tensor:
    count, _, side, _ = images.shape
    reach = side // 8
    padded = F.pad(images, [reach] * 4).permute(0, 2, 3, 1)
    offsets = torch.randint(2 * reach + 1, (2, count, 1), generator=generator)
    rows, columns = offsets + torch.arange(side)
    flipped = torch.rand(count, 1, generator=generator) < 0.5
    columns = torch.where(flipped, columns.flip(1), columns)
    crops = padded[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None]]
    return crops.permute(0, 3, 1, 2)


def train(
    model: nn.Module,
    samples: Samples,
    recipe: Recipe,
    seed: int,
    penalty: Penalty | None = None,
    label_smoothing: float = 0.0,
) -> None:
    """Train in place. One seed gives the same batches, whatever the penalty or dropout."""
    generator = torch.Generator().manual_seed(seed)
    model.to(memory_format=torch.channels_last).train()
    options = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, **options)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), **options)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [round(0.8 * recipe.steps)])
    batches = _batches(len(samples.labels), recipe.batch_size, generator)
    for _ in range(recipe.steps):
        views, labels = samples.take(next(batches))
        if recipe.augment:
            views = [_shift_and_flip(view, generator) for view in views]
        with torch.autocast("cpu", torch.bfloat16, enabled=recipe.bfloat16):
            logits = model(*views)
        loss = F.cross_entropy(logits.float(), labels, label_smoothing=label_smoothing)
        if penalty is not None:
            loss = loss + penalty(labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def predict(model: nn.Module, samples: Samples, recipe: Recipe) -> Tensor:
    model.eval()
    batches = zip(*(view.split(200) for view in samples.views), strict=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=recipe.bfloat16):
        return torch.cat([model(*views) for views in batches]).float()


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return 100 * (logits.argmax(1) == labels).double().mean().item()


def log_loss(logits: Tensor, labels: Tensor) -> float:
    return F.cross_entropy(logits, labels).item()
