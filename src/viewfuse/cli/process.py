"""Set up what is process-wide, which only the command line may do."""

import ctypes
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from viewfuse.cli.terminal import Terminal
from viewfuse.errors import InputError, some
from viewfuse.progress import Progress
from viewfuse.training.runtime import Runtime, pick_device

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing each batch's memory back, only to fault it in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_TRIM_THRESHOLD, 2**29)


class _Tracker:
    """Starts at the first figure, by when the job has claimed its folder."""

    def __init__(self, name: str, out: Path, cpu: bool) -> None:
        from accelerate import Accelerator
        from accelerate.tracking import get_available_trackers

        if name not in (known := [str(tracker) for tracker in get_available_trackers()]):
            raise InputError(
                f"the tracker {name} is not installed; install it"
                + (f", or choose from {some(known, 12)}" if known else "")
            )
        self.accelerator = Accelerator(cpu=cpu, log_with=name, project_dir=out / "logs")
        self.project = out.resolve().name

    def __call__(self, figures: dict[str, float], step: int) -> None:
        if not self.accelerator.trackers:
            self.accelerator.init_trackers(self.project)
        self.accelerator.log(figures, step)


@contextmanager
def launched(
    device: str | None, tracker: str | None = None, out: Path = Path()
) -> Iterator[tuple[Runtime, Progress]]:
    """This process's part in the job. Under a launcher, only the first one speaks."""
    keep_freed_memory()
    cpu = pick_device(device).type == "cpu"
    state: Any = None
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        from accelerate import PartialState

        state = PartialState(cpu=cpu)
        runtime = Runtime.on(
            "cpu" if cpu else str(state.device), state.process_index, state.num_processes
        )
    else:
        runtime = Runtime.on(device)
    log = _Tracker(tracker, out, cpu) if tracker and runtime.leads else None
    yield runtime, Terminal(log) if runtime.leads else Progress()
    for own in log.accelerator.trackers if log else []:
        own.finish()
    if state:
        state.wait_for_everyone()
        state.destroy_process_group()
        time.sleep(0.2)  # gloo's threads abort the process if they free a tensor while Python exits
