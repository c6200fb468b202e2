"""The defaults on real data."""

import pytest

import viewfuse as vf


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "floor"),
    {
        "handwritten": 0.97,
        "scene15": 0.8,
        "pie": 0.85,
        "cub": 0.85,
        "bbcsport": 0.9,
        "leaves": 0.95,
    }.items(),
)
def test_tables(real_data, tmp_path, name, floor):
    run = vf.train(real_data / "tables" / f"{name}.mat", tmp_path / "run")
    assert run.metrics["test"]["accuracy"] >= floor
