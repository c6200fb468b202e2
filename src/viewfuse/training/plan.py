"""Turn the user's settings into a full plan that suits the data and the machine."""

from typing import Any

import numpy as np

from viewfuse.config import Config, flatten
from viewfuse.data.splits import Split
from viewfuse.errors import InputError, some
from viewfuse.models.backbones import DEFAULT_PRETRAINED, SMALL_CNN
from viewfuse.models.catalogue import CONCAT_BACKBONES, PAPER_NETWORKS
from viewfuse.training.bench import Bench
from viewfuse.views.column import Column
from viewfuse.views.kinds import KINDS
from viewfuse.views.pictures import Pictures

SMALL_PICTURE = 64
FROZEN_PICTURES = 48_000  # of 112 px; minutes on a laptop with bfloat16, a third as many without
WIDE_TABLE = 8_000


def fill(config: Config, defaults: dict[str, Any]) -> Config:
    """Set only what is still open."""
    current = flatten(config.model_dump(), ".")
    return config.updated({key: v for key, v in defaults.items() if current.get(key, 0) is None})


def columns_in_use(bench: Bench, config: Config) -> dict[str, Column]:
    return {name: bench.dataset.views[name] for name in config.data.only or bench.dataset.views}


def picture_sizes(bench: Bench, config: Config, split: Split) -> dict[str, int]:
    """Each picture view's usual longer side."""
    sizes = {}
    for name, column in columns_in_use(bench, config).items():
        rows = split.train[column.present[split.train]]
        if not len(rows):
            raise InputError(
                f"{bench.dataset.source}: no training sample has the view {name}. "
                "Remove it, or list the others in data.only."
            )
        if issubclass(kind := KINDS[column.kind], Pictures):
            sample = rows[:: max(len(rows) // 32, 1)]
            sizes[name] = int(np.median([kind.native_size(column.values[row]) for row in sample]))
    return sizes


def pictures_per_sample(bench: Bench, config: Config, names: list[str]) -> int:
    def slots(column: Column) -> int:
        if column.kind == "ring":
            return max(len(item or ()) for item in column.values)
        return config.mesh.views if column.kind == "mesh" else 1

    return sum(slots(bench.dataset.views[name]) for name in names)


def backbone_sizes(backbones: list[str]) -> tuple[int, ...]:
    return (224, 168, 112, 98, 84) if DEFAULT_PRETRAINED in backbones else (224, 160, 128, 112, 96)


def trains_pixels(config: Config) -> bool:
    """Whether each step runs a network over pictures, which is slow, or only over features."""
    model = config.model
    return (
        model.name in PAPER_NETWORKS
        or SMALL_CNN in model.backbones.values()
        or bool(model.backbones and model.finetune)
    )


def _paper_network(bench: Bench, config: Config, sizes: dict[str, int]) -> Config:
    name, columns = config.model.name, columns_in_use(bench, config)
    if others := [
        view for view, column in columns.items() if column.kind not in ("image", "depth")
    ]:
        raise InputError(f"the model {name} reads images only, unlike {some(others)}; use auto")
    if config.images.size is None and name.startswith("convnet"):
        config = fill(config, {"images.size": 150, "images.crop": 143})
    if name == "quick-cnn" and config.images.preprocess == "none":
        config = config.updated({"images.preprocess": "mean"})
    unnormalised = name == "quick-cnn" or name.startswith("nin")
    defaults = {
        "images.size": 28 if max(sizes.values()) == 28 else 32,
        "images.augment": "shift",
        "model.dropout": 0.0,
        "train.learning_rate": 5e-4 if unnormalised else 4e-3,
    }
    return fill(config.updated({"depth.relief": False}), defaults)


def _backbones(bench: Bench, config: Config, sizes: dict[str, int]) -> Config:
    model, on_cpu = config.model, bench.runtime.device.type == "cpu"
    if unknown := [v for v in (*model.backbones, *bench.encoders) if v not in bench.dataset.views]:
        raise InputError(
            f"there is no view {unknown[0]}; the views are {some(list(bench.dataset.views))}"
        )
    shared = CONCAT_BACKBONES.get(
        model.name, DEFAULT_PRETRAINED if model.name == "auto" else model.name
    )
    chosen = {
        v: SMALL_CNN if v in bench.encoders else model.backbones.get(v, shared) for v in sizes
    }
    config = config.model_copy(update={"model": model.model_copy(update={"backbones": chosen})})
    finetune = not on_cpu or not model.pretrained or model.name in CONCAT_BACKBONES
    config = fill(config, {"model.finetune": finetune, "images.augment": "affine"})
    native = max(sizes.values())
    if not (borrowed := [view for view in chosen if chosen[view] != SMALL_CNN]):
        most = 224 if bench.encoders else SMALL_PICTURE if on_cpu else 128
        return fill(config, {"images.size": min(max(native, 16), most)})
    ladder = backbone_sizes(list(chosen.values()))
    count = len(bench.dataset) * pictures_per_sample(bench, config, borrowed)
    allowance = FROZEN_PICTURES / (1 if config.train.precision == "bfloat16" else 3)
    # The last rungs cost large pictures too much detail, so only a budget takes those there.
    rungs = ladder[:4] if native <= SMALL_PICTURE else ladder[:3]
    affordable = [
        side
        for side in rungs
        if side <= max(4 * native, ladder[2])
        and not (on_cpu and count * (side / 112) ** 2 > allowance)
    ]
    side = config.images.crop or config.images.size or (affordable or rungs[-1:])[0]
    defaults: dict[str, Any] = {
        "images.backbone_size": side,
        "images.size": min(max(native, 8), side),
    }
    if config.model.finetune and model.pretrained:
        gentle = 0.005 if any("vit" in name for name in chosen.values()) else 0.1
        defaults["train.rate_factors"] = {"*net*": gentle}
    return fill(config, defaults)


def _default_steps(bench: Bench, config: Config, count: int) -> int:
    """Many epochs for small data, and few for large."""
    per_epoch = max(count / (config.train.batch_size or 128), 1)
    if config.model.name in PAPER_NETWORKS:
        return round(max(20 * per_epoch, min(100 * per_epoch, 300)))
    if SMALL_CNN in config.model.backbones.values():
        return round(min(max(48 * per_epoch, 150), max(1600, 12 * per_epoch)))
    if trains_pixels(config):
        return round(max(10 * per_epoch, 100))
    steps = min(max(100 * per_epoch, 150), max(600, 12 * per_epoch))
    tables = [c for c in columns_in_use(bench, config).values() if c.kind == "features"]
    excess = sum(column.values.shape[1] for column in tables) / WIDE_TABLE
    return round(max(steps / excess, min(steps, 150), 3 * per_epoch) if excess > 1 else steps)


def resolve(bench: Bench, config: Config, split: Split) -> Config:
    """Settle every open setting but the regularizers, with no regard to the clock."""
    sizes = picture_sizes(bench, config, split)
    name, known = config.model.name, len(split.known)
    precision = bench.runtime.precision
    config = fill(config, {"train.precision": precision, "images.flip": bench.dataset.mirror_safe})
    if name in PAPER_NETWORKS:
        config = _paper_network(bench, config, sizes)
    elif sizes:
        config = _backbones(bench, config, sizes)
    elif name != "auto" or config.model.backbones:
        raise InputError(f"{bench.dataset.source}: has no pictures for the model {name}; use auto")
    batch = 128
    if trains_pixels(config) and name not in PAPER_NETWORKS:
        batch = max(64 // max(pictures_per_sample(bench, config, list(sizes)) // 2, 1), 8)
    tuning_backbone = config.model.finetune and set(config.model.backbones.values()) - {SMALL_CNN}
    # Training again with the validation rows is worth its time only where they are a real share.
    refit = len(split.validation) > 0.08 * known and name not in PAPER_NETWORKS
    defaults = {
        "model.dropout": 0.3,
        "train.batch_size": batch,
        "train.learning_rate": 0.05 if config.train.optimizer == "sgd" else 3e-3,
        "train.refit": bool(config.folds) or (refit and not tuning_backbone),
    }
    config = fill(config, defaults)
    if config.train.epochs is None:
        config = fill(config, {"train.steps": _default_steps(bench, config, known)})
    return config


def describe(config: Config, device: object) -> str:
    model, images = config.model, config.images

    def encoder(backbone: str) -> str:
        if backbone == SMALL_CNN:
            return f"a network from scratch at {images.size} px"
        how = (
            "from scratch" if not model.pretrained else "fine-tuned" if model.finetune else "frozen"
        )
        return f"{backbone}, {how}, at {images.backbone_size} px"

    parts = [f"{view}: {encoder(backbone)}" for view, backbone in model.backbones.items()]
    named = model.name in PAPER_NETWORKS or model.name in CONCAT_BACKBONES
    network = model.name if named else "a fusion network"
    detail = f" ({'; '.join(parts)})" if parts else ""
    return f"Training {network}{detail} on {device} in {config.train.precision}."
