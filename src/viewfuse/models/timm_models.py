"""Find, fetch and build timm's models. Importing timm takes seconds, and tables never need it."""

import difflib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import nn

from viewfuse.errors import InputError

HUB = "hf-hub:", "hf_hub:"
OFFLINE_ERRORS = {
    "LocalEntryNotFoundError",
    "OfflineModeIsEnabled",
    "ConnectError",
    "ConnectionError",
}


class Weights(NamedTuple):
    """Where an encoder's first weights come from. By default they are random."""

    pretrained: bool = False
    file: str | None = None
    saved: bool = False
    """Whether a run's are about to be loaded."""


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)  # it logs each retry; the error below says it once
    try:
        yield
    except Exception as error:
        fix = "Check the name, and that any model.weights file is for this model."
        if OFFLINE_ERRORS & {kind.__name__ for kind in type(error).__mro__}:
            fix = "Offline, pass --model cnn, or set model.weights to a local safetensors file."
        cause = (str(error).splitlines() or [type(error).__name__])[0][:160]
        raise InputError(f"cannot get {name} ({cause}). {fix}") from error
    finally:
        hub_log.setLevel(level)


@cache
def blueprint_of(name: str | None) -> str | None:
    """For a model on the hub: as JSON, what builds it again offline."""
    if name is None or not name.startswith(HUB):
        return None
    import timm

    with _fetching(name):
        config, architecture, arguments = timm.models.load_model_config_from_hf(name.split(":")[1])
    statistics = {key: config[key] for key in ("mean", "std") if key in config}
    return json.dumps([architecture, arguments | {"pretrained_cfg_overlay": statistics}])


def create(name: str, size: int, weights: Weights, blueprint: str | None = None) -> nn.Module:
    """The model without its classifier."""
    import timm

    options: dict[str, Any]
    architecture, options = json.loads(blueprint) if blueprint else (name, {})
    if ":" in architecture or not timm.is_model(architecture):
        nearest = ", ".join(difflib.get_close_matches(name, timm.list_models(), cutoff=0.4))
        raise InputError(
            f"there is no model {name!r}. Give auto, cnn, one of the papers' networks, "
            f"hf-hub:OWNER/MODEL or a timm name, such as {nearest or 'resnet18'}."
        )
    options |= {"pretrained": weights.pretrained, "num_classes": 0}
    if weights.file:
        options.setdefault("pretrained_cfg_overlay", {})["file"] = weights.file
    if timm.get_pretrained_cfg_value(architecture.partition(".")[0], "fixed_input_size"):
        options["img_size"] = size
    if not weights.pretrained:
        return timm.create_model(architecture, **options)
    with _fetching(name):
        if not weights.file:
            return timm.create_model(name, **options)
        # timm passes over a file's tensors that it does not know, and leaves random ones.
        with torch.random.fork_rng(devices=[]):
            blank = timm.create_model(architecture, **options | {"pretrained": False})
        model = timm.create_model(architecture, **options)
        pairs = zip(model.parameters(), blank.parameters(), strict=True)
        if 2 * sum(x.numel() for x, y in pairs if x.equal(y)) > sum(
            map(torch.numel, blank.parameters())
        ):
            raise ValueError(f"{weights.file} lacks most of its weights")
        return model


@cache
def _sketch(name: str, size: int) -> Any:
    """The model with no memory behind it, or None if it cannot take images of that size."""
    import timm  # noqa: F401 (it makes tensors as it is imported, which must be real)

    blueprint = blueprint_of(name)
    with suppress(AssertionError, RuntimeError), torch.device("meta"):
        model = create(name, size, Weights(), blueprint).eval()
        model(torch.empty(1, 3, size, size))
        return model
    return None


def takes_size(name: str, size: int) -> bool:
    """Windowed models, such as MaxViT, take only some sizes."""
    return _sketch(name, size) is not None


def own_size(name: str) -> int:
    """The side of the images that it was made for."""
    import timm

    architecture = json.loads(found)[0] if (found := blueprint_of(name)) else name
    shape: Any = timm.get_pretrained_cfg_value(architecture.partition(".")[0], "input_size")
    return shape[-1]


def has_layer_norm(name: str, size: int) -> bool:
    """Transformers and their kin do, and want a far lower rate of fine-tuning than a ResNet."""
    model = _sketch(name, size)
    return model is None or any(isinstance(module, nn.LayerNorm) for module in model.modules())
