"""Every recipe runs a few steps, on small files in its data set's layout."""

import json

import pytest
import samples

from viewfuse.learners.network.trainer import Trainer
from viewfuse.papers.reproduce import recipes
from viewfuse.settings import Settings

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
    changes = ["model.pretrained=false", "mesh.views=3", "train.steps=2"]
    if recipe.settings.get("images.size"):
        changes += ["images.size=36", "images.crop=32"]
    seeds = 2 if name == "corrreg-table9" else 1
    options = [
        "--reduce",
        f"epochs=1,seeds={seeds},samples=6",
        *(f"--set={own}" for own in changes),
    ]
    printed = cli("reproduce", name, "--data", data, *options).out
    assert "REDUCED" in printed and "OTHER DATA" in printed and "OTHER SPLIT" not in printed
    rows = json.loads((tmp_path / "runs" / name / "results.json").read_text())["rows"]
    assert len(rows) == len(recipe.study.arms) * len(recipe.study.measures)
    assert all(row["seeds"] == seeds and row["paper"] in printed for row in rows)


def test_no_trial_is_tuned_on_its_own_test_objects(tmp_path, cli, monkeypatch):
    trainings, real = [], Trainer.run

    def run(trainer, stage, validation):
        held_out = [] if validation is None else validation
        groups = trainer.context.dataset.groups
        trainings.append((stage.title.split()[0], {*groups[trainer.rows], *groups[held_out]}))
        return real(trainer, stage, validation)

    monkeypatch.setattr(Trainer, "run", run)
    changes = ["images.size=18", "images.crop=16", "train.steps=1", "data.validation_share=0.5"]
    options = ["--arm=CorrReg", "--reduce=seeds=2", *(f"--set={own}" for own in changes)]
    printed = cli("reproduce", "corrreg-table7", "--data", samples.washington(tmp_path), *options)
    assert "Trainings: 10." in printed.out + printed.err
    assert [title for title, _ in trainings] == (["Validating"] * 3 + ["fused", "CorrReg,"]) * 2
    for tested, trial in (("_2", trainings[:5]), ("_3", trainings[5:])):
        assert not any(name.endswith(tested) for _, seen in trial for name in seen)


def test_a_number_of_steps_reaches_an_arm_with_epochs_of_its_own(tmp_path, cli, monkeypatch):
    steps, real = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *args: steps.append(args[0].steps) or real(*args))
    options = ["--arm=plain, longer", "--reduce=seeds=1", "--set=train.steps=2"]
    cli("reproduce", "minmax-table1", "--data", samples.cifar(tmp_path / "data"), *options)
    assert steps == [2, 2]


def test_a_split_other_than_the_papers_is_marked(tmp_path, cli):
    (samples.washington(tmp_path / "data") / "testinstance_ids.txt").unlink()
    samples.write(tmp_path / "data/cap/cap_1/cap_1_1_1_crop.png", "damaged")
    changes = ["--set=images.size=18", "--set=images.crop=16", "--set=train.steps=1"]
    command = ["reproduce", "corrreg-table8", "--data=data", "--arm=plain", "--reduce=seeds=1"]
    cli(*command, *changes, error="--skip-unreadable")
    cli(*command, *changes, "--skip-unreadable")
    written = (tmp_path / "runs/corrreg-table8/results.md").read_text()
    assert "OTHER SPLIT" in written and "not an official trial" in written and "Run on" in written


def test_an_arm_brings_only_its_own_baseline():
    def kept(recipe, arm):
        return [own.name for own in RECIPES[recipe].study.with_arms([arm]).arms]

    assert kept("corrreg-table6", "WRN-50-2 CorrReg") == ["WRN-50-2 plain", "WRN-50-2 CorrReg"]
    assert kept("corrreg-table2", "CorrReg") == ["plain", "CorrReg"]


def test_a_change_reaches_every_arm_or_is_refused(cli):
    study = RECIPES["corrreg-table5-cifar10"].study.with_arms(["DenseNet-BC CorrReg"])
    for arm in study.overridden_by({"train": {"batch_size": 32}}).arms:
        assert "train.batch_size" not in arm.settings and arm.settings["train.epochs"] == 300
    cli("reproduce", "corrreg-table4", "--set=train.batch_size=32", error="the arms differ")
    cli("reproduce", "corrreg-table2", "--set=regularizers.corrreg.lam=1", error="the arms differ")


@pytest.mark.parametrize(("table", "factors"), [(10, {"*net*": 0.01}), (12, {})])
def test_pretrained_backbones_learn_at_the_papers_rate(table, factors):
    settings = RECIPES[f"corrreg-table{table}"].settings
    assert Settings().updated(settings).train.rate_factors == factors  # None would be our default
