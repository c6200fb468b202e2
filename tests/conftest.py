import os
from pathlib import Path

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
