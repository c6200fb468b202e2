"""The run folder: what is in it, and how it is claimed, saved and loaded."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import safetensors.torch

from viewfuse import __version__, storage
from viewfuse.config import Config
from viewfuse.errors import InputError, reading, some
from viewfuse.training.bench import Bench
from viewfuse.training.journal import json_bytes, tensor_bytes
from viewfuse.training.model import Encoders, Model
from viewfuse.training.run import Run
from viewfuse.training.runtime import Runtime
from viewfuse.views.kinds import KINDS

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "run.json", "weights.safetensors"
METRICS, REPORT, PROGRESS = "metrics.json", "report.html", "progress"


def require_unused(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. Give a new folder as --out.")
    if any(path.is_file() and not path.name.startswith(".") for path in out.rglob("*")):
        raise InputError(f"{out}: holds other files. Give a new or empty folder as --out.")


def check_destination(out: Path, resume: bool, overwrite: bool) -> None:
    finished, begun = (out / DESCRIPTION).exists(), (out / PROGRESS / "request.json").exists()
    if not (finished or begun):
        require_unused(out)
    elif not (resume or overwrite):
        choice = "--resume to go on with it" if begun else "--overwrite to replace it"
        raise InputError(f"{out}: already holds a run. Pass {choice}, or choose another --out.")


def facts_of(bench: Bench) -> dict[str, Any]:
    """What a run records of its origin."""
    return {
        "viewfuse": __version__,
        "label_source": bench.dataset.label_source,
        "own_encoders": sorted(bench.encoders),
    }


def save(run: Run, folder: Path, report: str = "") -> None:
    """An earlier run stays until all new files are on disk. The description is renamed last,
    so a folder that has one is complete.
    """
    model = run.model
    description = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "views": [{"kind": view.kind, **view.model_dump()} for view in model.views],
        "config": model.config.model_dump(),
    }
    files = {WEIGHTS: tensor_bytes(model.state_dict()), METRICS: json_bytes(run.metrics)}
    files |= {REPORT: report.encode(errors="replace")} if report else {}
    files[DESCRIPTION] = json_bytes(description | run.facts)
    with ExitStack() as renames:
        for name in reversed(files):
            partial = renames.enter_context(storage.atomic(folder / name, durable=False))
            storage.write(partial, files[name])
        (folder / DESCRIPTION).unlink(missing_ok=True)


def load(
    run: str | os.PathLike[str],
    device: str | None = None,
    encoders: Encoders | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
) -> Run:
    """A trained run, ready to predict. Nothing in the folder is executed.

    `encoders` supplies the modules that training was given; the run holds their weights.
    By default, 500 or more pictures go through a timm backbone in bfloat16 where the hardware is
    fast at it, and all else is float32; `precision` fixes one of the two.
    """
    folder, runtime = Path(run), Runtime.on(device)
    if not (folder / DESCRIPTION).is_file():
        unfinished = (folder / PROGRESS).is_dir()
        fix = (
            "Finish it with train --resume." if unfinished else "Give the folder that train wrote."
        )
        raise InputError(f"{folder}: is not a finished run. {fix}")
    with reading(folder, "a run", "Copy the whole folder again, or train anew."):
        facts = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := facts.pop("format_version")) != FORMAT_VERSION:
            raise InputError(f"{folder}: has format version {version}; upgrade viewfuse to open it")
        if needed := sorted(set(facts["own_encoders"]) - set(encoders or {})):
            raise InputError(
                f"{folder}: was trained with your own modules for {some(needed)}. Open it in "
                "Python, with viewfuse.load(run, encoders={...})."
            )
        config = Config.model_validate(facts.pop("config"))
        views = [KINDS[entry.pop("kind")](**entry) for entry in facts.pop("views")]
        with runtime.seeded():
            readers = [view.reader(config, fresh=False) for view in views]
            model = Model(views, readers, facts.pop("classes"), config, False, encoders or {})
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        metrics = json.loads((folder / METRICS).read_bytes())
    return Run(model.to(runtime.device), runtime, facts, metrics, precision)
