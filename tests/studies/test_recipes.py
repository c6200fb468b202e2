"""Every recipe runs a few steps, on small files in its data set's layout."""

import json

import pytest
import samples

from viewfuse.studies.reproduce import recipes

LAYOUTS = {
    "CIFAR-10": samples.cifar,
    "CIFAR-100": lambda root: samples.cifar(root, hundred=True, binary=False),
    "MNIST": samples.mnist,
    "SVHN": samples.svhn,
    "ImageNet": samples.imagenet,
    "Washington RGB-D": samples.washington,
    "SUN RGB-D": samples.sunrgbd,
    "ModelNet40": lambda root: samples.meshes(root, 15, [".off"]),
}
RECIPES = recipes()
QUICK = {"minmax-table1", "minmax-figure2", "corrreg-table9"}


def test_every_table_and_figure_has_a_recipe(cli):
    names = {"-".join(name.split("-")[:2]) for name in RECIPES}
    corrreg = {f"corrreg-table{n}" for n in range(1, 13)} | {"corrreg-figure4"}
    minmax = {f"minmax-table{n}" for n in range(1, 9)} | {"minmax-figure2", "minmax-figure3"}
    assert names == corrreg | minmax
    assert "corrreg-table12" in cli("reproduce").out
    cli("reproduce", "corrreg-table7", error="rgbd-dataset.cs.washington.edu")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in RECIPES],
)
def test_recipe(tmp_path, cli, name):
    recipe = RECIPES[name]
    data = LAYOUTS[recipe.source.name](tmp_path / "data")
    changes = ["model.pretrained=false", "mesh.views=3", "train.batch_size=4", "train.steps=2"]
    if recipe.settings.get("images.size"):
        changes += ["images.size=36", "images.crop=32"]
    seeds = 2 if name == "corrreg-table9" else 1
    options = [
        "--reduce",
        f"epochs=1,seeds={seeds},samples=6",
        *(f"--set={own}" for own in changes),
    ]
    printed = cli("reproduce", name, "--data", data, *options).out
    assert "REDUCED" in printed and "OTHER DATA" in printed
    rows = json.loads((tmp_path / "runs" / name / "results.json").read_text())["rows"]
    assert len(rows) == len(recipe.study.arms) * len(recipe.study.measures)
    assert all(row["seeds"] == seeds and row["paper"] in printed for row in rows)
