"""Side-by-side timing, and rows of Markdown."""

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

PLAIN = Path(__file__).parent / "plain"


def machine() -> str:
    import torch

    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)|$", info)[1] or platform.processor()
    fast = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return f"{name}, {torch.get_num_threads()} threads, bfloat16: {fast}, torch {torch.__version__}"


def data(name: str) -> Path:
    path = Path(os.environ.get("VIEWFUSE_DATA", "data"), name)
    if not path.exists():
        print(f"Skipped: there is no {path}; set VIEWFUSE_DATA.")
        sys.exit()
    return path


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def race(*rivals: Callable[[], object], seconds: float = 1.0, rounds: int = 5) -> list[float]:
    """Each one's median time. They take turns, so that a slow spell hits all alike."""
    times: list[list[float]] = [[] for _ in rivals]
    for rival in rivals:
        rival()
    end = time.perf_counter() + seconds
    while len(times[0]) < rounds or time.perf_counter() < end:
        for rival, own in zip(rivals, times, strict=True):
            began = time.perf_counter()
            rival()
            own.append(time.perf_counter() - began)
    return list(map(statistics.median, times))


def python(*args: object, cache: Path | None = None) -> tuple[float, float, str]:
    """A fresh process's seconds, peak megabytes and output, by default with a cold cache."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as log:
        began, env = time.perf_counter(), os.environ | {"VIEWFUSE_CACHE": str(cache or empty)}
        process = subprocess.Popen(
            [sys.executable, *map(str, args)], stdout=log, stderr=log, env=env
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        log.seek(0)
        if status:
            raise RuntimeError(log.read())
        return seconds, usage.ru_maxrss / 1024, log.read()


def viewfuse(*args: object, cache: Path | None = None) -> tuple[float, float, str]:
    return python("-m", "viewfuse", *args, cache=cache)
