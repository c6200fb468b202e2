import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
torch.set_num_threads(1)  # the suite runs one worker per core


@pytest.fixture(autouse=True)
def _seeded_and_isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("VIEWFUSE_CACHE", str(tmp_path / "viewfuse-cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def real_data():
    if "VIEWFUSE_DATA" not in os.environ:
        pytest.skip("VIEWFUSE_DATA is not set")
    return Path(os.environ["VIEWFUSE_DATA"])


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run a command in this process. It must succeed, or else fail with `error` in one line."""
    from viewfuse.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*args, error=None):
        monkeypatch.setattr(sys, "argv", ["viewfuse", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        code = stop.value.code or 0
        if error is None:
            assert code == 0
        else:
            assert re.fullmatch(rf"error: .*{error}.*", str(code))
        return Outcome(code, *capsys.readouterr())

    return run
