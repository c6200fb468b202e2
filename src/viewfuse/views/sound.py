"""Sound files, as a series of mel bands."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from viewfuse.data import Rows, ViewData, first_path
from viewfuse.errors import InputError
from viewfuse.formats.sound import SUFFIXES, read_sound, sound_header
from viewfuse.models.spectra import band_energies, block_means
from viewfuse.settings import Settings
from viewfuse.views.signal import MAX_STEPS, THUMBNAIL_SIZE, Signal, usual_length

BANDS, WINDOW_SECONDS, HOP_SECONDS = 32, 0.032, 0.016
MIN_RATE, MAX_RATE = 2000, 22_050
FLOOR = 1e-5  # of a clip's peak energy; what lies below depends on the file's format


class Sound(Signal):
    kind: ClassVar[str] = "sound"
    description: ClassVar[str] = "sound"
    usual_name: ClassVar[str] = "sound"
    suffixes: ClassVar[set[str]] = SUFFIXES
    caller_steps: ClassVar[str] = (
        "mix to mono, resample, and take log mel bands, as run.inputs does"
    )
    rate: int
    frames_per_step: int

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        return first_path(values).suffix.lower() in SUFFIXES

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        if not isinstance(values, list) or not all(isinstance(x, Path | None) for x in values):
            raise InputError(f"view {name} must list one sound file for each sample")
        return values

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        """It takes the files' lowest rate, or their bandwidth could tell where each came from."""
        headers = []
        for row in rows[data.present[rows]]:
            with suppress(InputError):  # a damaged file is named when all are checked
                headers.append(sound_header(data.values[row]))
        rates, seconds = zip(*headers or [(MIN_RATE, 1.0)], strict=True)
        frames = math.ceil(usual_length(list(seconds)) / HOP_SECONDS) + 2
        per_step, rate = (
            -(-frames // (MAX_STEPS // 4)),
            int(np.clip(min(rates), MIN_RATE, MAX_RATE)),
        )
        steps = math.ceil(1.02 * frames / per_step)  # a hop is a whole number of samples
        return cls(name=name, channels=BANDS + 1, steps=steps, rate=rate, frames_per_step=per_step)

    def decode(self, item: Any) -> NDArray[Any]:
        """Log energies relative to the clip's peak, and last that peak."""
        window, hop = (round(self.rate * seconds) for seconds in (WINDOW_SECONDS, HOP_SECONDS))
        energies = band_energies(read_sound(item, self.rate), window, hop, BANDS, 700 / self.rate)
        energies = block_means(energies, self.frames_per_step)
        peak = np.full((1, energies.shape[1]), energies.max() + 1e-12)
        return self.padded(np.log(np.vstack([energies / peak + FLOOR, peak])))

    def describe(self, data: ViewData, settings: Settings) -> str:
        seconds = self.steps * self.frames_per_step * HOP_SECONDS
        return f"up to {seconds:.1f} s, read as mono at {self.rate:,} Hz in {BANDS} mel bands"

    def thumbnail(self, sample: NDArray[Any]) -> Image.Image | None:
        """Its spectrogram."""
        if not (bands := sample[-2::-1, ~np.isnan(sample[0])]).size:
            return Image.new("RGB", THUMBNAIL_SIZE, "white")
        grey = (255 * bands / np.log(FLOOR)).clip(0, 255).astype(np.uint8)
        return Image.fromarray(grey).resize(THUMBNAIL_SIZE).convert("RGB")
