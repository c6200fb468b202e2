"""Remove pixel noise beyond what the training images have, which an encoder would take for texture.

It shrinks the cosine transforms of sliding patches, after Yu and Sapiro: once by a threshold, and
then by a Wiener filter built on that first result. An image with no such noise passes unchanged.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.models.image_preprocessing import PIXEL_STEP
from viewfuse.models.scaling import Chunks
from viewfuse.runtime import is_exporting

PATCH, THRESHOLD = 4, 3.0  # in pixels, and in deviations of the noise
SAMPLED_ROWS = 24  # of an image, at least, to measure its noise
MIN_FLOOR, NEVER = 2 / PIXEL_STEP, 1e6
MIN_CLASS_IMAGES = 5
FLOOR_QUANTILE, FLOOR_MARGIN = 0.98, 1.2
ROOT_MEAN = 0.8222  # of the square root of a standard normal's size


def _cosines(size: int) -> Tensor:
    """The orthonormal DCT-II matrix. Over colours, it gives brightness and two differences."""
    steps = torch.arange(size)
    return F.normalize(torch.cos(math.pi * steps[:, None] * (steps + 0.5) / size))


def _is_grainier(noise: Tensor, others: Tensor) -> bool:
    return bool((noise.quantile(0.1, 0) > others.quantile(0.9, 0).clamp_min(MIN_FLOOR)).any())


class Denoiser(nn.Module):
    """For standardised (..., channels, height, width) images. A fourth channel is left alone."""

    colours: Tensor
    patterns: Tensor
    floor: Tensor
    """For each colour component, the most noise that training images seem to have."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels, waves = min(channels, 3), _cosines(PATCH)
        self.register_buffer("colours", _cosines(self.channels))
        self.register_buffer("patterns", torch.kron(waves, waves).view(-1, 1, PATCH, PATCH))
        self.register_buffer("floor", torch.full((self.channels,), MIN_FLOOR))

    def _components(self, images: Tensor) -> Tensor:
        return torch.einsum("ab,nbhw->nahw", self.colours, images[:, : self.channels])

    def _noise(self, images: Tensor) -> Tensor:
        """(images, components) deviations, from second differences both ways (Immerkaer). The
        mean of their square roots is little moved by edges.
        """
        step = max(images.shape[-1] // SAMPLED_ROWS, 1)
        above, here, below = (images[..., n : n - 2 or None : step, :] for n in range(3))
        down = self._components(above - 2 * here + below)
        both = down[..., 2:] - 2 * down[..., 1:-1] + down[..., :-2]
        return (both.abs().sqrt().mean((2, 3)) / ROOT_MEAN).square() / 6

    def fit(self, chunks: Chunks, labels: Tensor) -> None:
        """No class's own grain counts as noise, however rare the class. Where grain sets a class
        apart, more of it may be the very thing to detect, so nothing is ever removed.
        """
        parts = [self._noise(x.flatten(0, -4)).view(len(x), -1, self.channels) for x in chunks()]
        noise = torch.cat(parts).amax(1)
        usual = noise.quantile(FLOOR_QUANTILE, 0)
        for label in labels.unique():
            own, others = noise[labels == label], noise[labels != label]
            usual = usual.maximum(own.quantile(0.5, 0))
            are_enough = min(len(own), len(others)) >= MIN_CLASS_IMAGES
            if are_enough and (_is_grainier(own, others) or _is_grainier(others, own)):
                usual = torch.full_like(usual, NEVER)
        self.floor.copy_((FLOOR_MARGIN * usual).clamp_min(MIN_FLOOR))

    @property
    def is_off(self) -> bool:
        return bool(self.floor.min() >= NEVER)

    def _excess(self, images: Tensor) -> Tensor:
        """The noise to remove. Noise in the colours is as strong in the brightness, where texture
        makes it harder to see.
        """
        noise = self._noise(images)
        excess = noise * (4 * (noise / self.floor - 1)).clamp(0.0, 1.0)
        return excess.maximum(excess[:, 1:].amin(1, keepdim=True)) if self.channels > 1 else excess

    def _transform(self, planes: Tensor) -> Tensor:
        return F.conv2d(F.pad(planes, (PATCH - 1,) * 4, mode="reflect"), self.patterns)

    def _rebuild(self, coefficients: Tensor, gains: Tensor) -> Tensor:
        """Each patch keeps its mean, and counts for more the less noise it lets through."""
        gains = torch.cat([torch.ones_like(gains[:, :1]), gains[:, 1:]], 1)
        weights = 1 / gains.square().sum(1, keepdim=True)
        sums = F.conv_transpose2d(coefficients * gains * weights, self.patterns, padding=PATCH - 1)
        return sums / F.avg_pool2d(weights, PATCH, 1) / PATCH**2

    def _denoise(self, images: Tensor) -> Tensor:
        excess, components = self._excess(images), self._components(images)
        variance = excess.reshape(-1, 1, 1, 1).square().clamp_min(1e-6)
        coefficients = self._transform(components.flatten(0, 1)[:, None])
        ratio = (coefficients.square() / (THRESHOLD**2 * variance)).clamp_max(100.0) ** 4
        power = self._transform(self._rebuild(coefficients, ratio / (1 + ratio))).square()
        planes = self._rebuild(coefficients, power / (power + variance)).reshape(components.shape)
        cleaned = torch.einsum("ab,nahw->nbhw", self.colours, planes)
        cleaned = torch.cat([cleaned, images[:, self.channels :]], 1)
        return torch.where(excess.amax(1)[:, None, None, None] > 0, cleaned, images)

    def forward(self, images: Tensor) -> Tensor:
        flat = images.flatten(0, -4)
        if is_exporting():
            return self._denoise(flat).reshape(images.shape)
        if not (noisy := self._excess(flat).any(1).nonzero()[:, 0].tolist()):
            return images
        flat = flat.clone()
        for place in noisy:  # one at a time, so that rounding cannot depend on the batch
            flat[place] = self._denoise(flat[place].contiguous()[None])[0]
        return flat.reshape(images.shape)
