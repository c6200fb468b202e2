"""Prove that viewfuse wrote a file and that nobody has changed it, before it is replaced.

The proof is the file's digest, noted in the cache when it was written. Looks prove nothing: a
user's table may have the same header, or be our predictions with their review added.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from viewfuse.errors import InputError, warn
from viewfuse.storage import cache_path, file_digest

HELD_OUT_PREDICTIONS, IMPORTANCE = "predictions.csv", "importance.csv"
_RUN_TABLES = {HELD_OUT_PREDICTIONS: b"id,truth,", IMPORTANCE: b"view,feature,"}
_PREDICTIONS = re.compile(
    rb'id,label,confidence(,"?(p_|share_|label_set,|unfamiliar,|missing_views).*)?'
)
_JOB_FILES = {
    "run.json": {"format_version", "viewfuse", "classes", "views"},
    "progress/request.json": {"settings", "data"},
    "progress/study.json": {"settings", "data"},
}


def remember(path: Path) -> None:
    """Note that this content is ours. Without a cache, replacing it will need --overwrite."""
    with suppress(OSError):
        mark = cache_path("written", file_digest(path), "")
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_ours(path: Path) -> bool:
    return path.is_file() and cache_path("written", file_digest(path), "").exists()


def set_aside_if_changed(path: Path) -> None:
    """For a file that must be written again, so that the user's edits to it are not lost."""
    if path.is_file() and not is_ours(path):
        kept = path.rename(path.with_stem(f"{path.stem}-{file_digest(path)[:8]}"))
        warn(f"{path} may have been changed since it was written, so it is kept as {kept.name}.")


def keep_run_table(run: Path, out: Path) -> None:
    """Output may be asked for under a name that one of the run's own tables has."""
    for name, header in _RUN_TABLES.items():
        if (own := run / name).is_file() and out.is_file() and own.samefile(out):
            with own.open("rb") as file:
                is_the_runs = file.readline(2**20).startswith(header)
            if is_the_runs:
                kept = own.replace(own.with_stem(f"{own.stem}-{file_digest(own)[:8]}"))
                warn(f"{own} was the run's own table, so it is kept as {kept.name}.")


def looks_like_predictions(path: Path) -> bool:
    """Whether a table has only the columns that `predict` writes. That is no proof."""
    with suppress(OSError), path.open("rb") as file:
        return bool(_PREDICTIONS.fullmatch(file.readline(2**20).strip()))
    return False


def holds_job_file(folder: Path, name: str) -> bool:
    """Whether the folder has that file of a run or a study, and not a stranger's of its name."""
    with suppress(OSError, ValueError, TypeError):
        return _JOB_FILES[name] <= dict(json.loads((folder / name).read_bytes())).keys()
    return False


def is_job_folder(folder: Path) -> bool:
    return any(holds_job_file(folder, name) for name in _JOB_FILES)


def inputs_in(source: Path, out: Path) -> list[Path]:
    """The file `source`; or `out`, if it lies in the folder `source` and is no output of ours."""
    if not source.is_dir():
        return [source]
    is_inside = source.resolve() in out.absolute().parent.resolve().joinpath(out.name).parents
    return [out] if is_inside and not is_ours(out) else []


def require_replaceable(out: Path, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to write over an input at all, and over anything not ours unless asked."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder. Give a file's name as --out.")
    if not out.is_file():
        return
    if any(path and path.is_file() and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: is among this command's inputs. Choose another --out.")
    if not (overwrite or out.stat().st_size == 0 or is_ours(out)):
        raise InputError(
            f"{out}: holds something that viewfuse did not write, or that has changed since. "
            "Pass --overwrite, or choose another --out."
        )
