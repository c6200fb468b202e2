"""What series and sound share: channels over time, read by random convolutions."""

from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import Tensor

from viewfuse.errors import warn
from viewfuse.models.backbones import Weights
from viewfuse.models.rocket import KERNELS, RandomConvolutions, StandardizeChannels
from viewfuse.models.scaling import Standardize
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.preprocessor import Preprocessor
from viewfuse.views.thumbnails import THUMBNAIL_SIDE

MAX_STEPS = 2048
SAMPLED_FILES = 200
THUMBNAIL_SIZE = 128, THUMBNAIL_SIDE


def usual_length(lengths: list[float]) -> float:
    """Room for new samples that are a little longer, but not for a rare, very long one."""
    longest = max(lengths)
    return (
        longest if min(lengths) == longest else min(1.25 * longest, 2 * np.quantile(lengths, 0.95))
    )


class Signal(View):
    """A raw batch is float32 (samples, channels, steps), and NaN after a sample's end."""

    corruptions: ClassVar[dict[str, str]] = {
        "noisy": "noise of half each channel's deviation",
        "interrupted": "a quarter of the time lost",
    }
    description: ClassVar[str] = "series"
    channels: int
    steps: int

    def padded(self, series: NDArray[Any]) -> NDArray[Any]:
        if series.shape[1] > self.steps:
            warn(f"Some samples of {self.name} are far longer than usual, so their ends are cut.")
        sample = np.full((self.channels, self.steps), np.nan, np.float32)
        sample[:, : series.shape[1]] = series[:, : self.steps]
        return sample

    def example(self, count: int = 2) -> Tensor:
        return torch.full((count, self.channels, self.steps), torch.nan)

    def preprocessor(self, weights: Weights) -> Preprocessor:
        encode = RandomConvolutions(self.channels, self.steps)
        return Preprocessor(StandardizeChannels(self.channels), encode, Standardize(encode.width))

    def describe_encoder(self, settings: Settings) -> str:
        return "random convolutions"

    @property
    def caches_features(self) -> bool:
        return True

    @property
    def sample_cost(self) -> int:
        return self.steps * max(self.channels, KERNELS)

    def corrupt(self, scaled: Tensor, corruption: str, amount: float | None = None) -> Tensor:
        if corruption == "noisy":
            return scaled + (amount or 0.5) * torch.randn_like(scaled)
        is_valid = ~scaled[:, :1].isnan()
        places = is_valid.cumsum(2) / is_valid.sum(2, keepdim=True).clamp_min(1)
        start = 0.75 * torch.rand_like(places[..., :1])
        return scaled.masked_fill(is_valid & (places > start) & (places < start + 0.25), 0)

    def thumbnail(self, sample: NDArray[Any]) -> Image.Image | None:
        """Its first few channels as lines."""
        image, (width, height) = Image.new("RGB", THUMBNAIL_SIZE, "white"), THUMBNAIL_SIZE
        for values, colour in zip(sample, ("#1f77b4", "#ff7f0e", "#2ca02c"), strict=False):
            if len(values := values[~np.isnan(values)]) > 1:
                heights = (height - 1) * (values.max() - values) / (np.ptp(values) or 1)
                points = np.column_stack([np.linspace(0, width - 1, len(values)), heights])
                ImageDraw.Draw(image).line(points.ravel().tolist(), colour)
        return image
