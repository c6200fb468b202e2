"""The papers' experiments, read from the recipes beside this file."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from viewfuse.data import Dataset, labelled_rows
from viewfuse.errors import InputError, format_list, reading
from viewfuse.settings import Count, Overrides, Section, Settings, flatten
from viewfuse.studies.study import Study


class Source(Section):
    name: str
    samples: int
    classes: int
    where: str
    torchvision: str | None = None
    folders: list[str] = []
    """What it unpacks as, by which it is found among other downloads."""

    def within(self, root: Path) -> Path:
        return next((root / name for name in self.folders if (root / name).is_dir()), root)


class Recipe(Section):
    source: Source
    settings: Overrides
    study: Study


class Reduction(Section):
    epochs: Count | None = None
    seeds: Count | None = None
    samples: Count | None = None


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "recipes" / f"{name}.toml").read_text("utf-8"))


def recipes() -> dict[str, Recipe]:
    """An experiment names its data and its protocols, and may borrow another's arms."""
    sources, protocols, found = _read("sources"), _read("protocols"), dict[str, Recipe]()
    for name, entry in (_read("corrreg") | _read("minmax")).items():
        layers = [*(protocols[protocol] for protocol in entry.pop("protocols")), entry]
        settings = [flatten(layer.get("settings", {}), ".") for layer in layers]
        entry["notes"] = [note for layer in layers for note in layer.get("notes", [])]
        entry.pop("settings", None)
        if isinstance(entry["arms"], str):
            published = entry.pop("paper", {})
            entry["arms"] = [
                arm.model_dump() | {"paper": published.get(arm.name, [])}
                for arm in found[entry["arms"]].study.arms
                if arm.name not in entry.get("without", [])
            ]
            entry.pop("without", None)
        found[name] = Recipe(
            source=Source(**sources[entry.pop("data")]),
            settings={key: value for layer in settings for key, value in layer.items()},
            study=Study(**entry),
        )
    return found


def find_recipe(name: str) -> Recipe:
    known = recipes()
    if name.casefold() not in known:
        raise InputError(
            f"there is no recipe {name!r}; the recipes are {format_list(list(known), 40)}"
        )
    return known[name.casefold()]


def download(source: Source, folder: Path) -> None:
    if source.torchvision is None:
        raise InputError(f"{source.name} cannot be downloaded for you. {source.where}")
    from torchvision import datasets

    fetch = getattr(datasets, source.torchvision)
    parts = [{"split": s} for s in ("train", "test", "extra")] if source.name == "SVHN" else [{}]
    with reading(folder, f"a download of {source.name}", f"Fetch it by hand. {source.where}"):
        for part in parts:
            fetch(str(folder), download=True, **part)


def configure(recipe: Recipe, reduction: Reduction, changes: Overrides) -> Settings:
    settings = (
        Settings().updated({"model.learner": "fusion"}).updated(recipe.settings).updated(changes)
    )
    return (
        settings.updated({"data.max_samples": reduction.samples}) if reduction.samples else settings
    )


def marked_study(
    recipe: Recipe, study: Study, reduction: Reduction, changes: Overrides, dataset: Dataset
) -> Study:
    """`study`, with a note at the top for each way in which this run departs from the recipe."""
    source, marks = recipe.source, []
    if (len(dataset), len(dataset.classes)) != (source.samples, source.classes):
        marks.append(
            f"OTHER DATA than the paper's: {len(dataset):,} samples of {len(dataset.classes)} "
            f"classes, where {source.name} has {source.samples:,} of {source.classes}."
        )
    if dataset.splits is None or (dataset.splits[labelled_rows(dataset)] == "train").all():
        marks.append(
            "OTHER SPLIT than the paper's: the data has no labelled test part of its own, so a "
            f"random one is held out. For the official one: {source.where}"
        )
    settings = configure(recipe, reduction, changes)
    longest = max(settings.updated(arm.settings).train.epochs or 0 for arm in study.arms)
    full = {"epochs": longest, "seeds": study.seeds, "samples": len(dataset)}
    asked = reduction.model_dump(exclude_none=True)
    units = {"epochs": "epochs", "seeds": "seeds", "samples": "samples in each split"}
    if less := [
        f"at most {n:,} of {full[key]:,} {units[key]}" for key, n in asked.items() if n < full[key]
    ]:
        marks.append(f"REDUCED: {', '.join(less)}.")
    if changes:
        listed = ", ".join(f"{key} = {value}" for key, value in flatten(changes, ".").items())
        marks.append(f"CHANGED: {listed}.")
    update = {
        "notes": [*marks, *dataset.notes, *study.notes],
        "seeds": reduction.seeds or study.seeds,
        "max_epochs": reduction.epochs,
    }
    return study.model_copy(update=update)
