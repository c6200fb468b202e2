"""Run a layer as a sum of per-view contributions, at the cost of the plain layer."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Layer = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
LAYER_TYPES = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


class _BlockProducts(torch.autograd.Function):
    """One product per block of columns. Writing them in place spares autograd's weight copy."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, widths: tuple[int, ...]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.widths = widths
        parts = x.new_empty(len(widths), len(x), len(weight))
        for part, block, own in zip(
            parts, x.split(widths, 1), weight.split(widths, 1), strict=True
        ):
            torch.mm(block, own.T, out=part)
        return parts

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, _ = ctx.needs_input_grad
        return (
            _join_products(grad, weight, ctx.widths) if needs_x else None,
            _join_products(grad.mT, x, ctx.widths) if needs_weight else None,
            None,
        )


def _join_products(lefts: Tensor, right: Tensor, widths: tuple[int, ...]) -> Tensor:
    pairs = zip(lefts, right.split(widths, 1), strict=True)
    if torch.is_grad_enabled():  # a second derivative, which out= cannot give
        return torch.cat([left @ block for left, block in pairs], 1)
    joined = right.new_empty(lefts.shape[1], right.shape[1])
    for (left, block), out in zip(pairs, joined.split(widths, 1), strict=True):
        torch.mm(left, block, out=out)
    return joined


def _product(layer: Layer, x: Tensor, weight: Tensor) -> Tensor:
    if isinstance(layer, nn.Linear):
        return F.linear(x, weight)
    return layer._conv_forward(x, weight, None)


def _grouped_convolution(layer: nn.Conv1d | nn.Conv2d | nn.Conv3d, x: Tensor, views: int) -> Tensor:
    """Equal views are the groups of one convolution, which reads the input where it lies."""
    padding = layer.padding
    if layer.padding_mode != "zeros":
        x, padding = F.pad(x, layer._reversed_padding_repeated_twice, layer.padding_mode), (0,)
    weight = torch.cat(layer.weight.chunk(views, 1))
    convolve = (F.conv1d, F.conv2d, F.conv3d)[weight.ndim - 3]
    parts = convolve(x, weight, None, layer.stride, padding, layer.dilation, views)
    return parts.unflatten(1, (views, -1)).transpose(0, 1)


def _block_products(layer: Layer, x: Tensor, widths: tuple[int, ...]) -> Tensor:
    weight, kind = layer.weight, x.device.type
    if isinstance(layer, nn.Linear) and not torch.compiler.is_compiling():
        if kind != "meta" and torch.is_autocast_enabled(kind) and x.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(kind)
            return _BlockProducts.apply(x.to(dtype), weight.to(dtype), widths)
        return _BlockProducts.apply(x, weight, widths)
    if not isinstance(layer, nn.Linear) and len(set(widths)) == 1:
        return _grouped_convolution(layer, x, len(widths))
    blocks = zip(x.split(widths, 1), weight.split(widths, 1), strict=True)
    parts = [_product(layer, block, own) for block, own in blocks]
    if parts[0].is_contiguous():
        return torch.stack(parts)
    return torch.stack([part.movedim(1, -1) for part in parts]).movedim(-1, 2)  # channels-last


class Split:
    """How one layer's input divides into views."""

    def __init__(self, layer: Layer, views: Sequence[int] | None, partitions: int) -> None:
        if isinstance(layer.weight, nn.UninitializedParameter):
            raise ValueError("it is lazy and has no weights yet; run one batch through it first")
        if getattr(layer, "groups", 1) != 1:
            raise ValueError(
                "in a grouped convolution each output sees only part of the input; "
                "use a 1 x 1 convolution or a linear layer after it"
            )
        width = layer.weight.shape[1]
        if width < 2:
            raise ValueError("it has a single input, which cannot be split in two")
        if views is not None and sum(views) != width:
            raise ValueError(f"views {tuple(views)} add up to {sum(views)}, not its {width} inputs")
        self.widths = tuple(views or (width // 2, width - width // 2))
        self.halves: Tensor | None = None
        if partitions > 1:
            # A fixed seed: every process, and every resumed run, draws the same splits.
            generator = torch.Generator().manual_seed(0)
            order = torch.rand(partitions, width, generator=generator, device="cpu").argsort(1)
            self.halves = order[:, : width // 2].sort(1).values

    def run(self, layer: Layer, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The layer's output for a batch, and per partition its (views, batch, *outputs)."""
        if self.halves is None:
            partitions = [_block_products(layer, x, self.widths)]
            output = _SumParts.apply(partitions[0])
        else:
            self.halves = self.halves.to(x.device)
            weight = layer.weight
            output = _product(layer, x, weight)
            firsts = [
                _product(layer, x.index_select(1, half), weight.index_select(1, half))
                for half in self.halves
            ]
            partitions = [torch.stack([first, output - first]) for first in firsts]
        if layer.bias is not None:
            output = output.add_(layer.bias.to(output.dtype).view(-1, *[1] * (x.ndim - 2)))
        return output, partitions


class _SumParts(torch.autograd.Function):
    """A sum over views that keeps the parts' memory layout and, under autocast, their type."""

    @staticmethod
    def forward(ctx: Any, parts: Tensor) -> Tensor:
        ctx.views = len(parts)
        total = parts[0] + parts[1]
        for part in parts[2:]:
            total += part
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad.expand(ctx.views, *grad.shape)
