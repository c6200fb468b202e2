"""Drop or corrupt random views during training, so that the network learns which to trust."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewfuse.runtime import to_device
from viewfuse.settings import TrainSettings

DROPPED, SWAPPED, NOISY, DRIFTED, STUCK, INTACT = range(6)
_SHARES = np.array([0.25, 0.4, 0.2, 0.15])  # of `train.damage`, from SWAPPED to STUCK


def corrupt_views(
    views: list[Tensor], present: Any, noise_scales: list[float], settings: TrainSettings
) -> tuple[list[Tensor], Tensor]:
    """The corrupted views, and (views, batch) flags for those that still show their own sample.

    `present` is a NumPy array of such flags, so that nothing here waits for a device.

    Every sample keeps at least one view intact. A swapped view is the previous sample's, a drifted
    one is rescaled and perhaps shifted, and a stuck one has some of its values held at one level.
    """
    if not (settings.view_dropout or settings.damage):
        return views, torch.from_numpy(present)
    # The per-sample draws are NumPy's: at this size torch's overhead would outweigh the network.
    rng, shape = np.random.default_rng(int(torch.randint(2**62, ()))), present.shape
    draws, samples = np.where(present, rng.random(shape), -1), np.arange(shape[1])
    kinds = np.searchsorted(np.cumsum([settings.view_dropout, *settings.damage * _SHARES]), draws)
    kinds[~present] = kinds[draws.argmax(0), samples] = INTACT
    sources = np.where(kinds == SWAPPED, np.roll(samples, 1), samples)
    gains = np.where(kinds == DRIFTED, rng.lognormal(size=shape), kinds != DROPPED)
    offsets = rng.normal(size=shape) * (kinds == DRIFTED) * (rng.random(shape) < 0.5)
    levels = rng.normal(0, 2, shape) * (rng.random(shape) < 0.6)
    stuck_shares, noise_levels = 1.3 * rng.random(shape), 3 * rng.random(shape)
    amounts = np.stack([gains, offsets, levels, stuck_shares, noise_levels], 1).astype(np.float32)
    corrupted = []
    for view, x in enumerate(views):
        per_sample = to_device(torch.from_numpy(amounts[view]), x.device)
        gain, offset, level, stuck_share, noise_level = per_sample.view(5, -1, *[1] * (x.ndim - 1))
        rows = sources[view], samples[kinds[view] == NOISY], samples[kinds[view] == STUCK]
        source, noisy, stuck = (to_device(torch.from_numpy(part), x.device) for part in rows)
        x = x[source].mul_(gain).add_(offset)
        noise = torch.randn(len(noisy), *x.shape[1:], device=x.device).mul_(noise_level[noisy])
        x.index_add_(0, noisy, noise, alpha=noise_scales[view])
        values = x[stuck]
        x[stuck] = torch.where(torch.rand_like(values) < stuck_share[stuck], level[stuck], values)
        corrupted.append(x)
    return corrupted, torch.from_numpy(present & (kinds > SWAPPED))
