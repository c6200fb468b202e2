"""The device, precision and processes that a job is handed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist

from viewfuse.errors import InputError
from viewfuse.storage import digest

T = TypeVar("T")


def pick_device(name: str | None) -> torch.device:
    best = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if name in (None, "auto"):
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
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


@dataclass(frozen=True)
class Runtime:
    """With a `world_size` above 1, the caller has set up the default process group."""

    device: torch.device
    bfloat16: bool = False
    rank: int = 0
    world_size: int = 1

    @classmethod
    def on(cls, device: str | None = None, rank: int = 0, world_size: int = 1) -> Self:
        chosen = pick_device(device)
        return cls(chosen, has_fast_bfloat16(chosen), rank, world_size)

    def with_precision(self, precision: str | None) -> Self:
        return self if precision is None else replace(self, bfloat16=precision == "bfloat16")

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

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
