"""Finished stages and training checkpoints, from which an interrupted job resumes."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from viewfuse import storage
from viewfuse.errors import InputError, format_list, reading
from viewfuse.runtime import Runtime
from viewfuse.settings import flatten

FOLDER_NAME = "progress"
_OUR_FILES = re.compile(
    r"(request|study|plan|model|fold\d+|[0-9a-f]{32}|\.[0-9a-f]{8}\.partial).*\.(json|pt)"
)


def _as_list(array: Any) -> Any:
    return array.tolist()


@dataclass(frozen=True)
class CheckpointStore:
    """Without a folder it keeps nothing. Only the main process touches the folder."""

    folder: Path | None = None
    runtime: Runtime = Runtime(torch.device("cpu"))  # noqa: RUF009 (it is frozen)

    def _read(self, name: str, parse: Callable[[Path], Any]) -> Any:
        def read() -> Any:
            if self.folder is None or not (path := self.folder / name).exists():
                return None
            with reading(path, "saved progress", "Delete it, and that stage will start over."):
                return parse(path)

        return self.runtime.on_main(read)

    def result(self, stage: str) -> Any:
        """A finished stage's result, or None."""
        return self._read(f"{stage}.json", lambda path: json.loads(path.read_bytes()))

    def run_once(self, stage: str, compute: Callable[[], Any]) -> Any:
        """The stage's result as JSON data, with any arrays as lists. It is computed only if it was
        not finished before.
        """
        if (result := self.result(stage)) is None:
            computed = compute()
            result = self.runtime.on_main(
                lambda: json.loads(json.dumps(computed, default=_as_list))
            )
            if self.folder and self.runtime.is_main:
                storage.write(self.folder / f"{stage}.json", json.dumps(result))
                for checkpoint in self.folder.glob(f"{stage}*.pt"):
                    checkpoint.unlink()
        return result

    def save(self, stage: str, state: dict[str, Any]) -> None:
        if self.folder and self.runtime.is_main:
            torch.save(state, buffer := io.BytesIO())
            storage.write(self.folder / f"{stage}.pt", buffer.getvalue())

    def load(self, stage: str) -> dict[str, Any] | None:
        return self._read(f"{stage}.pt", lambda path: torch.load(path, "cpu", weights_only=True))

    @contextmanager
    def cleared_if_refused(self) -> Iterator[None]:
        """Where bad settings stop a job before it has any work to lose, let it start afresh."""
        try:
            yield
        except InputError:
            stages = {path.stem for path in self.folder.glob("*")} if self.folder else set()
            if all(stage.startswith(("request", "study", "plan")) for stage in stages):
                self.clear()
            raise

    def clear(self) -> None:
        if self.folder and self.runtime.is_main and self.folder.exists():
            for path in self.folder.iterdir():
                if _OUR_FILES.fullmatch(path.name):
                    path.unlink()
            with suppress(OSError):  # the user has put files of their own there
                self.folder.rmdir()


def refuse_changes(out: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    """Name what differs between the request that began `out` and this one."""
    old, new = (flatten(json.loads(json.dumps(request)), ".") for request in (before, now))
    changes = [
        f"the data's {key.removeprefix('data.')}"
        if key.startswith("data.")
        else f"{key.removeprefix('settings.')} was {old.get(key)} and is now {new.get(key)}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    if changes:
        raise InputError(
            f"{out}: was begun with other data or settings ({format_list(changes)}). "
            "Repeat the original command, or choose another --out."
        )


@contextmanager
def locked(out: Path, runtime: Runtime) -> Iterator[None]:
    """Create `out`, and lock it against other commands. A killed process's lock frees itself."""
    if not runtime.is_main:
        yield
        return
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        message = f"{out}: another command is writing it. Wait, or choose another --out."
        raise InputError(message) from None
    with lock:
        yield
