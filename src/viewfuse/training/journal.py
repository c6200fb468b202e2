"""A folder of finished stages and checkpoints, from which interrupted work goes on."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from viewfuse import storage
from viewfuse.config import flatten
from viewfuse.errors import InputError, reading, some
from viewfuse.training.runtime import Runtime

RESTART = "Delete it, and that stage will start over."


def tensor_bytes(tensors: dict[str, Tensor], note: object = None) -> bytes:
    own = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    return safetensors.torch.save(own, {"note": json.dumps(note)})


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()


@dataclass(frozen=True)
class Journal:
    """Without a folder it keeps nothing. Only the leading process touches the folder."""

    folder: Path | None = None
    runtime: Runtime = Runtime(torch.device("cpu"))  # noqa: RUF009 (it is frozen)

    def recall(self, stage: str) -> Any:
        def read() -> Any:
            if self.folder is None or not (path := self.folder / f"{stage}.json").exists():
                return None
            with reading(path, "saved progress", RESTART):
                return json.loads(path.read_bytes())

        return self.runtime.from_leader(read)

    def remember(self, stage: str, compute: Callable[[], Any]) -> Any:
        """The stage's result as JSON data, computed only if it was not finished before."""
        if (result := self.recall(stage)) is None:
            own = compute()
            result = self.runtime.from_leader(lambda: json.loads(json.dumps(own)))
            if self.folder and self.runtime.leads:
                storage.write(self.folder / f"{stage}.json", json_bytes(result))
                (self.folder / f"{stage}.safetensors").unlink(missing_ok=True)
        return result

    def save_checkpoint(self, stage: str, tensors: dict[str, Tensor], note: object) -> None:
        if self.folder and self.runtime.leads:
            storage.write(self.folder / f"{stage}.safetensors", tensor_bytes(tensors, note))

    def load_checkpoint(self, stage: str) -> tuple[dict[str, Tensor], Any] | None:
        def read() -> tuple[dict[str, Tensor], Any] | None:
            if self.folder is None or not (path := self.folder / f"{stage}.safetensors").exists():
                return None
            with reading(path, "a checkpoint", RESTART), safetensors.safe_open(path, "pt") as file:
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                return tensors, json.loads(file.metadata()["note"])

        return self.runtime.from_leader(read)

    @contextmanager
    def cleared_if_refused(self) -> Iterator[None]:
        """Where bad settings stop a job before it has any work to lose, let it start afresh."""
        try:
            yield
        except InputError:
            held = {path.stem for path in self.folder.glob("*")} if self.folder else set()
            if held <= {"request", "study", "plan"}:
                self.clear()
            raise

    def clear(self) -> None:
        if self.folder and self.runtime.leads and self.folder.exists():
            shutil.rmtree(self.folder)


def refuse_changes(out: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    """Name what differs between the request that began `out` and this one."""
    old, new = (flatten(json.loads(json.dumps(request)), ".") for request in (before, now))
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    described = [
        f"the data's {key.removeprefix('data.')}"
        if key.startswith("data.")
        else f"{key.removeprefix('settings.')} was {old.get(key)} and is now {new.get(key)}"
        for key in changed
    ]
    if described:
        raise InputError(
            f"{out}: was begun with other data or settings ({some(described)}). "
            "Repeat the original command, or choose another --out."
        )


@contextmanager
def exclusive(out: Path, runtime: Runtime) -> Iterator[None]:
    """Create `out`, and hold it against other commands. A killed process's lock frees itself."""
    if not runtime.leads:
        yield
        return
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{out}: another command is writing it. Wait, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()
