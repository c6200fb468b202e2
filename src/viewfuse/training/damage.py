"""Spoil random views during training, so that the network learns which to trust."""

import numpy as np
import torch
from torch import Tensor

from viewfuse.config import TrainOptions

DROPPED, SWAPPED, NOISY, DRIFTED, STUCK, INTACT = range(6)
_SHARES = np.array([0.25, 0.4, 0.2, 0.15])  # of the damage, from SWAPPED to STUCK


def spoil(views: list[Tensor], options: TrainOptions) -> tuple[list[Tensor], Tensor]:
    """The views with some samples' dropped or damaged, and (views, batch) flags for those that
    still show their own sample. Every sample keeps at least one view as it was.
    """
    present = torch.stack([x.flatten(1).abs().amax(1) for x in views]).cpu().numpy() > 0
    if not (options.view_dropout or options.damage):
        return views, torch.from_numpy(present)
    # The per-sample draws are NumPy's: at this size torch's overhead would outweigh the network.
    rng, shape = np.random.default_rng(int(torch.randint(2**62, ()))), present.shape
    draws, samples = np.where(present, rng.random(shape), -1), np.arange(shape[1])
    fates = np.searchsorted(np.cumsum([options.view_dropout, *options.damage * _SHARES]), draws)
    fates[~present] = fates[draws.argmax(0), samples] = INTACT
    sources = np.where(fates == SWAPPED, np.roll(samples, 1), samples)
    gains = np.where(fates == DRIFTED, rng.lognormal(size=shape), fates != DROPPED)
    offsets = rng.normal(size=shape) * (fates == DRIFTED) * (rng.random(shape) < 0.5)
    levels = rng.normal(0, 2, shape) * (rng.random(shape) < 0.6)
    amounts = np.stack([gains, offsets, levels, 1.3 * rng.random(shape), 3 * rng.random(shape)], 1)
    spoiled = []
    for x, fate, source, own in zip(views, fates, sources, amounts.astype(np.float32), strict=True):
        columns = torch.as_tensor(own, device=x.device).view(5, -1, *[1] * (x.ndim - 1))
        gain, offset, level, share, noise = columns
        source, noisy, stuck = (
            torch.as_tensor(rows, device=x.device)
            for rows in (source, samples[fate == NOISY], samples[fate == STUCK])
        )
        x = x[source].mul_(gain).add_(offset)
        static = torch.randn(len(noisy), *x.shape[1:], device=x.device).mul_(noise[noisy])
        x.index_add_(0, noisy, static, alpha=1 / 3 if x.ndim > 3 else 1)  # pixels span less
        readings = x[stuck]
        x[stuck] = torch.where(torch.rand_like(readings) < share[stuck], level[stuck], readings)
        spoiled.append(x)
    return spoiled, torch.from_numpy(present & (fates > SWAPPED))
