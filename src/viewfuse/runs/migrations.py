"""Bring a run of an earlier format up to the current one, in memory, as it is loaded.

The names here are spelled out, since they are those of the formats and must not follow the code.
"""

import re
from typing import Any

import torch

_READ_SETTINGS = "id group split ignore views separator decimal encoding header samples_in trial"
_ARCHITECTURES = (
    r"lenet|quick-cnn|nin-.*|resnet68|wrn-28-10|densenet-bc|convnet(-.*)?|concat-.*|mvfusionnet"
)
_TENSOR_RENAMES = [
    (r"^readers\.(\d+)\.embed\.", r"readers.\1.encode."),
    (r"^readers\.", "preprocessors."),
    (r"^network\.reliability\.judge\.", "network.reliability.gate."),
    (r"^network\.", "head."),
]
_NETWORK_OPTIONS = ["width", "dropout", "block_dropout", "pooling", "view_heads"]
_TAIL_TENSORS = ["floor", "gain", "rooted", "standardize.mean", "standardize.scale"]


def _restore_titles(view: dict[str, Any]) -> None:
    """Format 1 called a column t#2 if an earlier one was T."""
    titles = view["columns"]
    plain = {title: re.sub(r"#\d+$", "", title) for title in titles}
    folded = [title.casefold() for title in titles]
    names = {t: p if p not in titles and p.casefold() in folded else t for t, p in plain.items()}
    view["columns"] = [names[title] for title in titles]
    view["categories"] = {names[title]: known for title, known in view["categories"].items()}


def from_format_1(
    old: dict[str, Any], tensors: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format 1 built its model from the training settings, and had no schema."""
    settings, model, tables = old["config"], old["config"]["model"], {}
    for number, view in enumerate(old["views"]):
        if "backbone" in view:
            view |= {"backbone_size": settings["images"]["backbone_size"], "levels": "by image"}
            continue
        # Table views gained caps for wild values, which were all at 300 deviations.
        for name, cap in (("low", -300.0), ("high", 300.0)):
            tensors[f"readers.{number}.scale.{name}"] = torch.full((view["width"],), cap)
        if view["columns"]:
            _restore_titles(view)
            types = {
                c: "category" if c in view["categories"] else "number" for c in view["columns"]
            }
            columns = {title: {"type": types[title], "role": "feature"} for title in types}
            tables[view["name"]] = {"columns": columns}
    reading = {key: settings["data"][key] for key in _READ_SETTINGS.split()}
    reading |= {"label": old["label_source"], "kinds": {v["name"]: v["kind"] for v in old["views"]}}
    request = old.get("request", {})
    for part in (reading, request.get("settings", {}).get("data", {})):
        if part.get("encoding") == "utf-8-sig":  # the default, which is now to detect it
            part["encoding"] = None
    # Views are now fingerprinted in another way, so only the labels and splits can be compared.
    request["data"] = {
        k: v for k, v in request.get("data", {}).items() if not k.startswith("view ")
    }
    options = {key: model[key] for key in _NETWORK_OPTIONS}
    architecture = model["name"] if re.fullmatch(_ARCHITECTURES, model["name"]) else "fusion"
    description = old | {
        "learner": {"name": "fusion", "architecture": architecture, "options": options},
        "schema": {"settings": reading, "tables": tables},
        "record": {"settings": settings, "request": request},
    }
    for pattern, replacement in _TENSOR_RENAMES:
        tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    # The tensors that compress long tails moved into a module of their own.
    for stage in [name.removesuffix("rooted") for name in tensors if name.endswith(".rooted")]:
        for name in _TAIL_TENSORS:
            tensors[f"{stage}tails.{name}"] = tensors.pop(stage + name)
    return description, tensors
