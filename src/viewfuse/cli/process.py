"""Set up what is process-wide, which only the command line may do."""

import ctypes
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from viewfuse.cli.terminal import Terminal
from viewfuse.errors import InputError, format_list
from viewfuse.learners import Tracker
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime, pick_device

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing each batch's memory back, only to fault it in again next step.

    Its environment variables would do the same, but are read only as the process starts.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_TRIM_THRESHOLD, 2**29)


@contextmanager
def tracking(name: str | None, out: Path, runtime: Runtime) -> Iterator[Tracker | None]:
    """One of Accelerate's trackers. It starts at the first metric, once the job owns `out`."""
    if not (name and runtime.is_main):
        yield None
        return
    from accelerate import Accelerator
    from accelerate.tracking import get_available_trackers

    if name not in (known := [str(tracker) for tracker in get_available_trackers()]):
        others = f", or choose from {format_list(known, 12)}" if known else ""
        raise InputError(f"the tracker {name} is not installed; install it{others}")
    accelerator = Accelerator(cpu=runtime.on_cpu, log_with=name, project_dir=out / "logs")

    earlier = latest = 0

    def log(metrics: dict[str, float], step: int) -> None:
        nonlocal earlier, latest
        if step <= latest:  # each stage counts from 0, and wandb drops a step that goes back
            earlier += latest
        latest = step
        if not accelerator.trackers:
            accelerator.init_trackers(out.resolve().name)
        accelerator.log(metrics, earlier + step)

    yield log
    for tracker in accelerator.trackers:
        tracker.finish()


@contextmanager
def launched(device: str | None) -> Iterator[tuple[Runtime, Progress]]:
    """This process's part in the job. Under a launcher, only the first one shows progress."""
    keep_freed_memory()
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Runtime.on(device), Terminal()
        return
    from accelerate import PartialState

    on_cpu = pick_device(device).type == "cpu"
    state = PartialState(cpu=on_cpu)
    device = "cpu" if on_cpu else str(state.device)
    runtime = Runtime.on(device, state.process_index, state.num_processes)
    yield runtime, Terminal() if runtime.is_main else Progress()
    state.wait_for_everyone()
    state.destroy_process_group()
    # gloo's threads cannot be joined, and abort if they free a tensor while Python exits.
    time.sleep(0.2)
