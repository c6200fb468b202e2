"""Features of a series from random convolutions, after Dempster, Petitjean and Webb's ROCKET.

A batch is (samples, channels, time), and NaN after a sample's end.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.models.scaling import Chunks, Standardize

KERNELS, TAPS, DILATIONS = 192, 9, 4
MIXED_CHANNELS = 6  # about how many a kernel reads
OUTLINE_WIDTH = 512
SHARPNESS = 8.0  # of a threshold; a hard one would let rounding change a feature


class StandardizeChannels(Standardize):
    def fit(self, chunks: Chunks) -> None:
        super().fit(lambda: (chunk.transpose(1, 2) for chunk in chunks()))

    def forward(self, series: Tensor) -> Tensor:
        return (series - self.mean[:, None]) * self.scale[:, None]


class RandomConvolutions(nn.Module):
    """For each kernel, its largest response and the share of time that it is above a threshold.
    Those ignore when things happen, so each channel's coarse outline is added, with its deviation.
    """

    kernels: Tensor
    thresholds: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        longest = max(length // (2 * TAPS), 1)
        self.dilations = sorted({round(x) for x in np.geomspace(1, longest, DILATIONS)})
        self.bins = int(np.clip(OUTLINE_WIDTH // channels, 1, length))
        shape = len(self.dilations), KERNELS, channels, TAPS
        reads = torch.rand(*shape[:3], 1)
        kernels = torch.randn(shape) * (
            reads >= reads.amax(2, True) * (1 - MIXED_CHANNELS / channels)
        )
        kernels[:, : KERNELS // 2] -= kernels[:, : KERNELS // 2].mean(3, True)  # blind to the level
        self.register_buffer("kernels", F.normalize(kernels.flatten(2), dim=2).view(shape))
        self.register_buffer("thresholds", torch.zeros(*shape[:2], 1))
        self.width = 2 * len(self.dilations) * KERNELS + channels * (self.bins + 2) + 1

    def _responses(self, values: Tensor, number: int) -> Tensor:
        step = self.dilations[number]
        return F.conv1d(values, self.kernels[number], padding=TAPS // 2 * step, dilation=step)

    def fit(self, chunks: Chunks) -> None:
        """Each threshold is its kernel's response at some moment of the training samples."""
        sample = next((chunk for chunk in chunks() if not chunk.isnan().all()), None)
        for number in range(len(self.dilations) if sample is not None else 0):
            assert sample is not None
            rows = sample[~sample.isnan().all((1, 2))][:64]
            moments = self._responses(rows.nan_to_num(), number).transpose(1, 2)[
                ~rows[:, 0].isnan()
            ]
            ranks = torch.linspace(0.1, 0.9, KERNELS // 8).repeat(8) * (len(moments) - 1)
            self.thresholds[number] = moments.sort(0).values.gather(0, ranks.long()[None]).T

    def _outline(self, values: Tensor, is_valid: Tensor, lengths: Tensor) -> Tensor:
        places = (is_valid.cumsum(2) - 0.5) / lengths * self.bins
        centres = torch.arange(self.bins, device=values.device)[:, None] + 0.5
        weights = (1 - (places - centres).abs()).clamp_min(0) * is_valid
        return (values @ weights.transpose(1, 2) / (weights.sum(2)[:, None] + 1e-3)).flatten(1)

    def forward(self, series: Tensor) -> Tensor:
        is_valid = (~series.isnan()).any(1, keepdim=True).to(series.dtype)
        values, counts = series.nan_to_num().clamp(-50, 50), is_valid.sum(2, keepdim=True)
        lengths = counts.clamp_min(1)
        means = values.sum(2, keepdim=True) / lengths
        variances = ((values - means) * is_valid).square().sum(2, keepdim=True) / lengths
        parts = [lengths.log(), means, (variances + 1e-4).log()]
        past_the_end = (is_valid - 1) * 1e3
        for number in range(len(self.dilations)):
            responses = self._responses(values, number).add_(past_the_end)
            parts.append(responses.amax(2, keepdim=True))
            above = responses.sub_(self.thresholds[number]).clamp_(0.0, 1 / SHARPNESS)
            parts.append(above.sum(2, keepdim=True) * SHARPNESS / lengths)
        features = torch.cat(
            [torch.cat(parts, 1)[..., 0], self._outline(values, is_valid, lengths)], 1
        )
        return torch.where(counts[:, 0] > 0, features, torch.nan)
