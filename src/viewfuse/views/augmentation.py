"""Whole-batch augmentation of standardised images, (batch, channels, height, width)."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.models.image_preprocessing import PIXEL_MIDDLE, PIXEL_STEP

BLACK = -PIXEL_MIDDLE / PIXEL_STEP
SHIFT = 4


class Warp(NamedTuple):
    """One geometric draw per sample, shared by all of its views. Amounts run from -1 to 1."""

    offset: Tensor
    stretch: Tensor
    angle: Tensor
    flipped: Tensor

    @classmethod
    def draw(cls, count: int, flip: bool, device: torch.device) -> Warp:
        amounts = torch.rand(count, 7, device=device) * 2 - 1
        stretch = 0.6 * amounts[:, 2:3] + 0.4 * amounts[:, 3:5]
        return cls(amounts[:, :2], stretch, amounts[:, 5], (amounts[:, 6] > 0) & flip)

    def repeat(self, times: int) -> Warp:
        return Warp(*(field.repeat_interleave(times, 0) for field in self))

    def rotation(self, rotated: bool) -> Tensor:
        """(batch, 2, 2): takes directions in the result to directions in the source."""
        angle = self.angle * math.radians(12) * rotated
        mirror = 1 - 2 * self.flipped.float()
        cos, sin = angle.cos(), angle.sin()
        return torch.stack([cos * mirror, -sin, sin * mirror, cos], 1).view(-1, 2, 2)


def centre_crop(images: Tensor, side: int) -> Tensor:
    start = (images.shape[-1] - side) // 2
    return images[..., start : start + side, start : start + side]


def shift(images: Tensor, warp: Warp, side: int) -> Tensor:
    """The papers' augmentation: a window on the image, padded first if there is no slack."""
    pixels = images.permute(0, 2, 3, 1)
    if images.shape[-1] == side:
        pixels = F.pad(pixels, (0, 0, SHIFT, SHIFT, SHIFT, SHIFT))
    count, height, width, channels = pixels.shape
    slack = width - side
    left, top = ((warp.offset + 1) / 2 * (slack + 1)).long().clamp_max(slack).unbind(1)
    steps = torch.arange(side, device=images.device)
    across = left[:, None] + torch.where(warp.flipped[:, None], steps.flip(0), steps)
    down = (top + torch.arange(count, device=images.device) * height)[:, None] + steps
    chosen = (down[:, :, None] * width + across[:, None]).flatten()
    window = pixels.reshape(-1, channels).index_select(0, chosen)
    return window.view(count, side, side, channels).permute(0, 3, 1, 2)


def affine(images: Tensor, warp: Warp, side: int) -> Tensor:
    """Up to 12 degrees of rotation, 20% of zoom and stretch, and a shift of 8%."""
    zoom = (0.2 * warp.stretch).exp()[:, None] * side / images.shape[-1]
    matrix = torch.cat([warp.rotation(True) * zoom, 0.16 * warp.offset[..., None]], 2)
    grid = F.affine_grid(matrix, [*images.shape[:2], side, side], align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def jitter(images: Tensor) -> Tensor:
    contrast, brightness = torch.rand(2, len(images), 1, 1, 1, device=images.device) * 2 - 1
    return images * (1 + 0.3 * contrast) + 0.4 * brightness


def occlude(images: Tensor, side: Tensor | int, shade: Tensor | float = BLACK) -> Tensor:
    """Cover a square of each image, wholly inside it."""
    count, size = len(images), images.shape[-1]
    side = torch.as_tensor(side, device=images.device).clamp_max(size).view(-1, 1)
    start = (torch.rand(2, count, 1, device=images.device) * (size - side + 1)).long()
    steps = torch.arange(size, device=images.device)
    rows, columns = (steps >= start) & (steps < start + side)
    return torch.where((rows[:, :, None] & columns[:, None])[:, None], shade, images)


def occlude_some(images: Tensor) -> Tensor:
    """Cover up to half the width of every other image, in black or in a random shade."""
    share, chance, tone = torch.rand(3, len(images), device=images.device)
    side = ((0.1 + 0.4 * share) * images.shape[-1]).long() * (chance < 0.5)
    return occlude(images, side, (BLACK * (3 * tone - 1).clamp_max(1)).view(-1, 1, 1, 1))
