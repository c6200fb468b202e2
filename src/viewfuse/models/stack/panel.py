"""All of a stack's experts, run side by side.

Experts sit in *blocks*: one block for each view, and a last, *joint* block whose experts read all
views. With one view, there is only its block.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from viewfuse.models.fusion import ABSENT_BELOW
from viewfuse.models.network import Network, Output
from viewfuse.models.stack.embedding import (
    Embedded,
    FeatureHashing,
    PlainEmbedding,
    ViewEmbedding,
    pool_slots,
)

MAX_JOINT_WIDTH = 16_384
MAX_SQUARE = 16.0  # or one rare word would decide a sample's power


class Answers(NamedTuple):
    scores: Tensor
    """(batch, blocks, kinds of expert, classes). They are zero where a block lacks a kind."""
    present: Tensor
    """(batch, views)."""
    power: Tensor
    """(batch, views): the mean square of the view's features."""
    excess: Tensor
    """(batch, views): about the share of them that lie outside the training rows' range."""
    components: Tensor
    """(batch, width): the views' principal components, and any network's features."""


def full_precision(like: Tensor) -> AbstractContextManager[Any]:
    """A kernel expert's large coefficients cancel, which bfloat16 would ruin."""
    is_reduced = torch.is_autocast_enabled(like.device.type)
    return torch.autocast(like.device.type, enabled=False) if is_reduced else nullcontext()


def as_vectors(features: Tensor) -> Tensor:
    return pool_slots(features) if features.ndim == 3 else features


class Embedder(nn.Module):
    """Embeds each view whose features are vectors, and all of those together.

    `widths` has None for a view that only a network can read.
    """

    absent_below: Tensor
    joint_scales: Tensor

    def __init__(self, widths: list[int | None], keeps_distances: list[bool]) -> None:
        super().__init__()
        self.embedded = {
            n: (PlainEmbedding if keeps_distances[n] else ViewEmbedding)(width)
            for n, width in enumerate(widths)
            if width
        }
        self.views = nn.ModuleDict({str(n): module for n, module in self.embedded.items()})
        self.register_buffer("absent_below", torch.full((len(widths),), ABSENT_BELOW**2))
        self.register_buffer("joint_scales", torch.ones(len(widths)))
        point_width = sum(module.point_width for module in self.embedded.values())
        self.hashing = FeatureHashing(max(point_width, 1), MAX_JOINT_WIDTH)
        self.has_joint = len(self.embedded) > 1

    def joint_points(self, points: dict[int, Tensor]) -> Tensor:
        return self.hashing(torch.cat([x * self.joint_scales[n] for n, x in points.items()], 1))

    def forward(self, views: list[Tensor]) -> tuple[dict[int, Embedded], Tensor, Tensor, Tensor]:
        """The samples by block, and then `present`, `power` and `excess` as in `Answers`."""
        views = [as_vectors(x) if n in self.embedded else x.flatten(1) for n, x in enumerate(views)]
        power = torch.stack([x.square().clamp_max(MAX_SQUARE).mean(1) for x in views], 1)
        present = (power > self.absent_below).to(power.dtype)
        blocks, excess = {}, [torch.zeros_like(power[:, 0])] * len(views)
        for number, embedding in self.embedded.items():
            in_range, has_view = embedding.in_range(views[number]), present[:, number : number + 1]
            excess[number] = (views[number] - in_range).abs().clamp_max(1).mean(1)
            blocks[number] = embedding(embedding.columns(in_range, has_view), has_view)
        if self.has_joint:
            columns = torch.cat([block.columns for block in blocks.values()], 1)
            points = self.joint_points({n: block.points for n, block in blocks.items()})
            blocks[len(views)] = Embedded(columns, points, points[:, :0])
        return blocks, present, power, torch.stack(excess, 1)


class Panel(nn.Module):
    """`experts` is by kind, and then by the block's number."""

    def __init__(
        self,
        embedder: Embedder,
        experts: dict[str, dict[int, nn.Module]],
        network: Network | None = None,
    ) -> None:
        super().__init__()
        self.embedder, self.network, self.by_kind = embedder, network, experts
        self.kinds = [*experts, "network"] if network else list(experts)
        self.experts = nn.ModuleDict(
            {f"{kind}{n}": expert for kind in experts for n, expert in experts[kind].items()}
        )

    def forward(self, views: list[Tensor]) -> Answers:
        output = None if self.network is None else self.network(views)
        with full_precision(views[0]):
            return self._answers(views, output)

    def _answers(self, views: list[Tensor], output: Output | None) -> Answers:
        samples, present, power, excess = self.embedder(views)
        blocks, by_kind = range(block_count(len(views))), []
        components = [block.components for block in samples.values()]
        for experts in self.by_kind.values():
            scores = {number: expert(samples[number]) for number, expert in experts.items()}
            zeros = torch.zeros_like(next(iter(scores.values())))
            by_kind.append(torch.stack([scores.get(number, zeros) for number in blocks], 1))
        if output is not None:
            by_kind.append(_network_scores(output, len(views)).to(power.dtype))
            components.append(output.features.to(power.dtype))
        return Answers(torch.stack(by_kind, 2), present, power, excess, torch.cat(components, 1))


def block_count(views: int) -> int:
    return views + 1 if views > 1 else 1


def _network_scores(output: Output, views: int) -> Tensor:
    """Each view's head is an expert in its block, and the fused logits are a joint one."""
    if views == 1:
        return output.logits[:, None]
    assert output.view_logits is not None
    return torch.cat([output.view_logits, output.logits[None]]).transpose(0, 1)
