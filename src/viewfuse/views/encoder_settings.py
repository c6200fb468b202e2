"""Choose the encoders that views need, and the size of their inputs, for the data and machine."""

from collections.abc import Collection
from typing import Any

import numpy as np

from viewfuse.data import Dataset, Rows
from viewfuse.errors import InputError, format_list
from viewfuse.models.backbones import DEFAULT_PRETRAINED, SMALL_CNN
from viewfuse.models.timm_models import has_layer_norm, own_size, takes_size
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings
from viewfuse.views.images import Images
from viewfuse.views.kinds import KINDS, fit_views

SMALL_IMAGE = 64  # px; up to here, a network from scratch can beat a pretrained one
CPU_IMAGE_ALLOWANCE = 16_000  # of 112 px in float32: minutes on a laptop
INT8_SPEEDUP, PATCH_SIDE = 2, 14
MANY_PASSES = 500  # with fewer, exact features at the full size take only seconds
MIN_FINE_TUNING_BYTES = 3.5e9


def native_sizes(dataset: Dataset, settings: Settings, rows: Rows) -> dict[str, int]:
    """Each image view's usual longer side."""
    sizes = {}
    for name in settings.data.only or dataset.views:
        data = dataset.views[name]
        if not len(present := rows[data.present[rows]]):
            raise InputError(
                f"{dataset.source}: no training sample has the view {name}. "
                "Remove it, or list the others in data.only."
            )
        if issubclass(kind := KINDS[data.kind], Images):
            sample = present[:: max(len(present) // 32, 1)]
            sizes[name] = int(np.median([kind.native_size(data.values[row]) for row in sample]))
    return sizes


def backbone_sizes(settings: Settings) -> tuple[int, ...]:
    patches_of_14 = DEFAULT_PRETRAINED in settings.model.backbones.values()
    return (224, 168, 112, 98, 84) if patches_of_14 else (224, 160, 128, 112, 96)


def complete_encoder_settings(
    dataset: Dataset,
    settings: Settings,
    rows: Rows,
    runtime: Runtime,
    backbone: str | None = "auto",
    user_encoders: Collection[str] = (),
) -> Settings:
    """Fill in what the views need. `backbone` is for those that have none of their own: "auto",
    a name, or None where the learner reads pixels itself.
    """
    sizes, model = native_sizes(dataset, settings, rows), settings.model
    asked_precision = settings.train.precision
    defaults = {"train.precision": runtime.precision, "images.flip": dataset.mirror_safe}
    settings = settings.with_defaults(defaults)
    if unknown := [v for v in (*model.backbones, *user_encoders) if v not in dataset.views]:
        views = format_list(list(dataset.views))
        raise InputError(f"there is no view {unknown[0]}; the views are {views}")
    if backbone is None:
        used = settings.data.only or dataset.views
        if others := [v for v in used if v not in sizes or KINDS[dataset.views[v].kind].has_slots]:
            unlike = format_list(others)
            raise InputError(f"the model {model.name} reads images only, unlike {unlike}; use auto")
        return settings.with_defaults({"images.size": 28 if max(sizes.values()) == 28 else 32})
    if not sizes:
        if backbone != "auto" or model.backbones:
            raise InputError(f"{dataset.source}: has no images for {model.name}; use auto")
        return settings
    shared, on_cpu = DEFAULT_PRETRAINED if backbone == "auto" else backbone, runtime.on_cpu
    chosen = {v: SMALL_CNN if v in user_encoders else model.backbones.get(v, shared) for v in sizes}
    settings = settings.model_copy(update={"model": model.model_copy(update={"backbones": chosen})})
    can_fine_tune = not on_cpu and runtime.memory >= MIN_FINE_TUNING_BYTES
    finetune, native = can_fine_tune or not model.pretrained, max(sizes.values())
    settings = settings.with_defaults({"model.finetune": finetune, "images.augment": "affine"})
    if set(chosen.values()) == {SMALL_CNN}:
        largest = 224 if user_encoders else SMALL_IMAGE if on_cpu else 128
        return settings.with_defaults({"images.size": min(max(native, 16), largest)})
    is_quantized = on_cpu and pass_count(dataset, settings, rows) >= MANY_PASSES
    is_quantized &= asked_precision != "float32" and set(chosen.values()) == {DEFAULT_PRETRAINED}
    settings = settings.with_defaults({"images.precision": "int8" if is_quantized else "float32"})
    return settings.with_defaults(_pretrained_defaults(dataset, settings, rows, native, on_cpu))


def pass_count(dataset: Dataset, settings: Settings, rows: Rows) -> int:
    views = fit_views(dataset, rows, settings.updated({"images.crop": None}))
    return len(dataset) * sum(view.pretrained_passes for view in views)


def _workable_side(names: set[str], side: int) -> int:
    """The nearest size from `side` up that all those backbones take."""
    if DEFAULT_PRETRAINED in names:  # it is known, which saves importing timm early
        names, side = names - {DEFAULT_PRETRAINED}, max(side, PATCH_SIDE)
    if all(takes_size(name, side) for name in names):
        return side
    for larger in sorted({128, 160, 192, 224, 256, *map(own_size, names)}):
        if larger > side and all(takes_size(name, larger) for name in names):
            return larger
    raise InputError(f"{format_list(sorted(names))}: takes no images of {side} px or a usual size")


def _pretrained_defaults(
    dataset: Dataset, settings: Settings, rows: Rows, native: int, on_cpu: bool
) -> Overrides:
    image_count = pass_count(dataset, settings, rows)
    names = set(settings.model.backbones.values()) - {SMALL_CNN}
    # The smallest sizes cost large images too much detail, so only a budget takes those there.
    sizes = backbone_sizes(settings)[: 4 if native <= SMALL_IMAGE else 3]
    useful = [side for side in sizes if side <= max(4 * native, sizes[2])]
    if on_cpu:
        allowance = CPU_IMAGE_ALLOWANCE * (
            INT8_SPEEDUP if settings.images.precision == "int8" else 1
        )
        useful = [side for side in useful if image_count * (side / 112) ** 2 <= allowance]
    side = settings.images.crop or settings.images.size or (useful[0] if useful else sizes[-1])
    if asked := settings.images.backbone_size:
        if (workable := _workable_side(names, asked)) != asked:
            raise InputError(
                f"setting images.backbone_size: the model takes {workable}, not {asked}"
            )
        side = settings.images.crop or settings.images.size or asked
    else:
        side = _workable_side(names, side)
    defaults: dict[str, Any] = {"images.backbone_size": side}
    defaults["images.size"] = min(max(native, 8), side)
    if settings.model.finetune and settings.model.pretrained:
        is_transformer = any(has_layer_norm(name, asked or side) for name in names)
        defaults["train.rate_factors"] = {"*net*": 0.005 if is_transformer else 0.1}
    return defaults
