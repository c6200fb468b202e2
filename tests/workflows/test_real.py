"""The defaults on real data."""

import pytest
import samples

import viewfuse as vf
from viewfuse.data import group_codes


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
        "wikipedia": 0.68,
        "prokaryotic": 0.85,
    }.items(),
)
def test_tables(real_data, tmp_path, name, floor):
    run = vf.train(real_data / "tables" / f"{name}.mat", tmp_path / "run")
    assert run.metrics["test"]["accuracy"] >= floor


REAL_TABLES = {
    "mixed/reviews.csv": ({}, []),
    "mixed/clothing/val.csv": ({"label": "Recommended IND"}, []),
    "omics/sinha": ({"label": "Study.Group"}, ["Subject"]),
    "omics/ROSMAP": ({}, []),
    "omics/GastricCancer_NMR.xlsx": ({}, ["Idx"]),
    "omics/10x_pbmc68k_reduced.h5ad": ({"label": "bulk_labels"}, []),
    "mixed/credit.g.arff": ({}, []),
    "formats/tables/mfeat": ({}, []),
    "formats/tables/nutrimouse": ({"label": "diet"}, []),
} | {
    f"tables/{name}.mat": ({}, [])
    for name in "handwritten scene15 pie cub bbcsport leaves wikipedia prokaryotic movies".split()
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_TABLES)
def test_the_check_for_leaks_raises_no_false_alarm(real_data, name):
    settings, left_out = REAL_TABLES[name]
    dataset = samples.prepared(real_data / name, **settings)
    assert [title for x in dataset.tables.values() for title in x.titles("unused")] == left_out
    assert dataset.groups is None and len(set(group_codes(dataset))) > 0.97 * len(dataset)
