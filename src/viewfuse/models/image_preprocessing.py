"""Standardised pixels, and the papers' steps after that: a mean image, ZCA and local contrast."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.models.scaling import Chunks

PIXEL_MIDDLE, PIXEL_STEP = 127.5, 64.0
"""Standardised pixels are (value - PIXEL_MIDDLE) / PIXEL_STEP."""


class Pixels(nn.Module):
    """Bytes (..., height, width, channels) to standardised (..., channels, height, width).

    A wholly black image is a missing one, and stays zero.
    """

    def forward(self, images: Tensor) -> Tensor:
        values = images.float()
        gain = (values.amax((-3, -2, -1), keepdim=True) > 0) / PIXEL_STEP
        return values.sub_(PIXEL_MIDDLE).mul_(gain).transpose(-1, -2).transpose(-2, -3)


def global_contrast(images: Tensor) -> Tensor:
    """Each image less its mean, at an L2 norm of 55. One of a single shade stays zero."""
    flat = images.flatten(1)
    flat = flat - flat.mean(1, keepdim=True)
    norm = flat.norm(dim=1, keepdim=True) / 55
    return (flat / torch.where(norm < 1e-6, 1, norm)).view(images.shape)


class MeanImage(nn.Module):
    """Caffe's input: pixels on the 0 to 255 scale, less the training mean."""

    mean: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, size, size))

    def fit(self, chunks: Chunks) -> None:
        sums, counts = zip(*((images.sum(0), len(images)) for images in chunks()), strict=True)
        self.mean.copy_(torch.stack(sums).sum(0) / sum(counts))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) * PIXEL_STEP


class ZCA(nn.Module):
    """Global contrast normalisation, then whitening with 0.1 added to the covariance."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        width = channels * size * size
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("matrix", torch.zeros(width, width))

    def fit(self, chunks: Chunks) -> None:
        count, total, products = 0, self.mean.double() * 0, self.matrix.double() * 0
        for images in chunks():
            flat = global_contrast(images).flatten(1)
            count, total = count + len(flat), total + flat.sum(0)
            products += flat.T @ flat
        mean = total / count
        values, vectors = torch.linalg.eigh(products / count - torch.outer(mean, mean))
        self.mean.copy_(mean)
        self.matrix.copy_((vectors * (values + 0.1).rsqrt()) @ vectors.T)

    def forward(self, images: Tensor) -> Tensor:
        return ((global_contrast(images).flatten(1) - self.mean) @ self.matrix).view(images.shape)


class LocalContrast(nn.Module):
    """Global, then local contrast normalisation per channel: a 7 x 7 Gaussian of sigma 2."""

    window: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        bell = torch.exp(-(torch.arange(-3.0, 4) ** 2) / 8)
        self.register_buffer(
            "window", (torch.outer(bell, bell) / bell.sum() ** 2).repeat(channels, 1, 1, 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        def blur(x: Tensor) -> Tensor:
            return F.conv2d(x, self.window, padding=3, groups=len(self.window))

        images = global_contrast(images)
        centred = images - blur(images)
        local = blur(centred**2).sqrt()
        return centred / torch.maximum(local, local.mean((2, 3), keepdim=True)).clamp_min(1e-4)


PREPROCESSING = {"mean": MeanImage, "zca": ZCA, "lcn": LocalContrast}
