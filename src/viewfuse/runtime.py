"""The device, precision and processes that a job is handed."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from viewfuse.errors import InputError, is_out_of_memory, warn
from viewfuse.settings import TrainingPrecision
from viewfuse.storage import digest

T = TypeVar("T")


def _has_kernels(device: torch.device) -> bool:
    """A CUDA build of torch leaves out the older GPUs, such as the V100."""
    if device.type != "cuda" or torch.version.hip:
        return True
    major, minor = torch.cuda.get_device_capability(device)
    built = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()]
    return min(built, default=0) <= 10 * major + minor


def pick_device(name: str | None) -> torch.device:
    best = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    too_old = "this build of torch has no kernels for your GPU; see pytorch.org for one that has"
    if name in (None, "auto"):
        if best and not _has_kernels(best):
            warn(f"Using the CPU, as {too_old}.")
            best = None
        return best or torch.device("cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError:
        device = None
    count = torch.accelerator.device_count() if best else 0
    if device is None or not (
        device.type == "cpu" or (best and device.type == best.type and (device.index or 0) < count)
    ):
        choices = f"cpu or {best.type} ({count} of them)" if best else "cpu"
        raise InputError(f"there is no device {name} here; give {choices}")
    if not _has_kernels(device):
        raise InputError(too_old)
    return device


def fastest_precision(device: torch.device) -> TrainingPrecision:
    """To train in. GPUs before Ampere, such as the T4, are fast only at float16."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    is_fast = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if is_fast else "float32"


def is_exporting() -> bool:
    """Then a module must take the same steps whatever its input holds."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """CUDA need not stop for a copy from pinned memory. On MPS that would corrupt the data."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def in_halves_if_needed(compute: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    """For when the device may lack the memory."""
    try:
        return compute(batch)
    except RuntimeError as error:
        if len(batch) == 1 or not is_out_of_memory(error):
            raise
    return torch.cat([in_halves_if_needed(compute, half) for half in batch.chunk(2)])


@dataclass(frozen=True)
class Runtime:
    """With a `world_size` above 1, the caller has set up the default process group."""

    device: torch.device
    precision: TrainingPrecision = "float32"
    """Of training steps."""
    rank: int = 0
    world_size: int = 1

    @classmethod
    def on(cls, device: str | None = None, rank: int = 0, world_size: int = 1) -> Self:
        chosen = pick_device(device)
        return cls(chosen, fastest_precision(chosen), rank, world_size)

    def with_precision(self, precision: TrainingPrecision | None) -> Self:
        return replace(self, precision=precision or self.precision)

    @property
    def memory(self) -> float:
        """An accelerator's, in bytes. It is infinite where that is unknown."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return torch.mps.recommended_max_memory() if self.device.type == "mps" else math.inf

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        dtype = torch.float16 if self.precision == "float16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=self.precision != "float32")

    def gather(self, value: T) -> list[T]:
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        dist.all_gather_object(values, value)
        return values

    def on_main(self, compute: Callable[[], T]) -> T:
        """Compute on the main process only, and give all of them the result."""
        if self.world_size == 1:
            return compute()
        box: list[Any] = [None]
        try:
            box[0] = compute() if self.is_main else None
        except InputError as error:
            box[0] = error
        dist.broadcast_object_list(box, 0)
        if isinstance(box[0], InputError):
            raise box[0]
        return box[0]

    def reseed(self, *keys: object) -> None:
        seed = int(digest(*keys)[:15], 16)
        torch.default_generator.manual_seed(seed)
        if not self.on_cpu:
            with torch.accelerator.device_index(self.device.index):
                torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def seeded(self, *keys: object) -> Iterator[None]:
        """Make randomness a function of `keys`, and put the caller's random state back after."""
        devices = [] if self.on_cpu else [self.device]
        with torch.random.fork_rng(devices, device_type=self.device.type if devices else "cuda"):
            self.reseed(*keys)
            yield
