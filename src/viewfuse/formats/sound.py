"""Sound files, through libsndfile."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from viewfuse.errors import InputError, reading

SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}
MAX_SECONDS, MAX_RATE, MAX_CHANNELS = 3600, 768_000, 64
BLOCK_FRAMES = 2**18
_FIX = "Save it again as WAV or FLAC, or remove the sample."


def sound_header(path: Path) -> tuple[int, float]:
    """Its rate in Hz, and its length in seconds."""
    import soundfile

    with reading(path, "sound", _FIX), path.open("rb") as file, soundfile.SoundFile(file) as sound:
        rate, seconds, channels = sound.samplerate, sound.frames / sound.samplerate, sound.channels
    if seconds > MAX_SECONDS or rate > MAX_RATE or channels > MAX_CHANNELS:
        raise InputError(
            f"{path}: is over the limits for sound: an hour, {MAX_RATE:,} Hz and {MAX_CHANNELS} "
            "channels. Cut it into clips."
        )
    return rate, seconds


def _is_cut_short(log: str) -> bool:
    """libsndfile only logs this. A recorder that streams writes a huge size on purpose."""
    sizes = re.search(r"data : (\d+) \(should be (\d+)\)", log)
    return bool(sizes and 1.1 * int(sizes[2]) < int(sizes[1]) < 2**30)


def read_sound(path: Path, rate: int) -> NDArray[Any]:
    """The mean of its channels, resampled to `rate`."""
    import soundfile

    own_rate, _ = sound_header(path)
    with reading(path, "sound", _FIX), path.open("rb") as file, soundfile.SoundFile(file) as sound:
        if _is_cut_short(sound.extra_info):
            raise ValueError("it ends far earlier than its header says")
        blocks = []
        while len(block := sound.read(BLOCK_FRAMES, "float32", always_2d=True)):
            blocks.append(block.mean(1))
        if not blocks or not np.isfinite(samples := np.concatenate(blocks)).all():
            raise ValueError("it holds no samples, or some that are not numbers")
    if own_rate == rate:
        return samples
    from scipy.signal import resample_poly

    return resample_poly(samples, rate, own_rate)
