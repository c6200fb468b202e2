"""What photographs, depth maps and rings share: storage as bytes, backbones and augmentation."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from viewfuse.config import Config, TrainOptions
from viewfuse.errors import InputError
from viewfuse.models.backbones import SMALL_CNN, SmallCNN, TimmBackbone, output_width
from viewfuse.models.fusion import Trunk
from viewfuse.models.scaling import Standardize, Tame
from viewfuse.models.whitening import PIXEL_MIDDLE, PIXEL_STEP, PREPROCESSING
from viewfuse.views import augment
from viewfuse.views.augment import Warp
from viewfuse.views.base import Reader, Store, View
from viewfuse.views.column import Column, Rows

Bytes = NDArray[np.uint8]
DECODERS = min(os.cpu_count() or 1, 16)


def _visible(pictures: Tensor) -> Tensor:
    """Per picture, whether it is present. The result broadcasts against the pictures."""
    return pictures.abs().amax((-3, -2, -1), keepdim=True) > 0


class Pixels(nn.Module):
    """Bytes (..., height, width, channels) to standardised (..., channels, height, width).

    A wholly black picture is a missing one, and stays zero.
    """

    def forward(self, pictures: Tensor) -> Tensor:
        values = pictures.float()
        gain = (values.amax((-3, -2, -1), keepdim=True) > 0) / PIXEL_STEP
        return values.sub_(PIXEL_MIDDLE).mul_(gain).transpose(-1, -2).transpose(-2, -3)


class Frozen(nn.Module):
    """A fixed backbone over any leading dimensions. A missing picture gives NaN."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False).eval()

    def forward(self, pictures: Tensor) -> Tensor:
        features = self.backbone(pictures.flatten(0, -4)).float().unflatten(0, pictures.shape[:-3])
        return torch.where(_visible(pictures)[..., 0, 0], features, torch.nan)


class DecodingStore:
    """Decodes files in worker threads, and keeps the results if all of them fit in `memory`."""

    def __init__(self, view: "Pictures", items: Any, shape: tuple[int, ...], memory: float) -> None:
        self.view, self.items, self.shape = view, items, shape
        fits = len(items) * int(np.prod(shape)) <= memory
        self.kept = np.zeros((len(items), *shape), np.uint8) if fits else None
        self.waiting = np.ones(len(items), dtype=bool)

    def _decode(self, rows: Rows) -> Bytes:
        batch = np.zeros((len(rows), *self.shape), np.uint8)

        def fill(place: int) -> None:
            if (item := self.items[rows[place]]) is not None:
                picture = self.view.decode(item)
                batch[place, : len(picture)] = picture  # a ring may lack its last slots

        with ThreadPoolExecutor(DECODERS) as workers:
            list(workers.map(fill, range(len(rows))))
        return batch

    def __call__(self, rows: Rows) -> Tensor:
        if self.kept is None:
            return torch.from_numpy(self._decode(rows))
        if len(fresh := rows[self.waiting[rows]]):
            self.kept[fresh] = self._decode(fresh)
            self.waiting[fresh] = False
        return torch.from_numpy(self.kept[rows])


class Pictures(View):
    damages: ClassVar[tuple[str, ...]] = ("noisy", "occluded")
    outside: ClassVar[str] = "decode and resize; all zeros is missing"
    size: int
    crop: int
    channels: int = 3
    resize: Literal["stretch", "cover"] = "stretch"
    augmentation: Literal["none", "shift", "affine"] = "none"
    backbone: str | None = None
    frozen: bool = False
    preprocess: str = "none"

    @classmethod
    def fit(cls, name: str, column: Column, rows: Rows, config: Config) -> Self:
        images, backbone = config.images, config.model.backbones.get(name)
        size = images.size or 224
        if (images.crop or size) > size:
            raise InputError(f"setting images.crop: {images.crop} exceeds the size, {size}")
        frozen = backbone not in (None, SMALL_CNN) and not config.model.finetune
        return cls(
            name=name,
            size=size,
            crop=images.crop or size,
            resize=images.resize,
            augmentation="none" if frozen else images.augment or "none",
            backbone=backbone,
            frozen=frozen,
            preprocess=images.preprocess,
            **cls._own_settings(column, config),
        )

    @classmethod
    def _own_settings(cls, column: Column, config: Config) -> dict[str, Any]:
        return {}

    @classmethod
    def native_size(cls, item: Any) -> int:
        """The longer side of a sample as it came."""
        raise NotImplementedError

    def decode(self, item: Any) -> Bytes:
        """One sample, as bytes shaped (size, size, channels), or a stack of those."""
        raise NotImplementedError

    def _shape(self, column: Column | None = None) -> tuple[int, ...]:
        return (self.size, self.size, self.channels)

    def open(self, column: Column, memory: float) -> Store:
        values, shape = column.values, self._shape(column)
        if not column.in_files and values.dtype == np.uint8 and values.shape[1:] == shape:
            return lambda rows: torch.from_numpy(values[rows])
        # A frozen backbone sees each picture once, so keeping them would gain nothing.
        return DecodingStore(self, values, shape, 0 if self.frozen else memory)

    def _sample(self, column: Column) -> list[Any]:
        rows = np.flatnonzero(column.present)
        return [column.values[row] for row in rows[:: max(len(rows) // 100, 1)]]

    def describe(self, column: Column, config: Config) -> str:
        sides = sorted({self.native_size(item) for item in self._sample(column)})
        span = f"{sides[0]} to {sides[-1]}" if len(sides) > 1 else sides[0]
        return f"pictures of {span} px, read at {self.size} px"

    def example(self, count: int = 2) -> Tensor:
        return torch.zeros(count, *self._shape(), dtype=torch.uint8)

    @property
    def embeds_once(self) -> bool:
        return self.frozen or self.preprocess == "zca"

    def _backbone(self, config: Config, fresh: bool) -> nn.Module:
        if self.backbone in (None, SMALL_CNN):
            return SmallCNN(self.channels, self.crop)
        size, model = config.images.backbone_size or self.crop, config.model
        pretrained = fresh and model.pretrained
        return TimmBackbone(str(self.backbone), size, pretrained, model.weights if fresh else None)

    def reader(self, config: Config, fresh: bool) -> Reader:
        if self.frozen:
            backbone = self._backbone(config, fresh)
            width = output_width(backbone, torch.zeros(1, self.channels, self.size, self.size))
            return Reader(Pixels(), Frozen(backbone), Standardize(width))
        if self.preprocess == "none":
            return Reader(Pixels())
        return Reader(Pixels(), PREPROCESSING[self.preprocess](self.channels, self.size))

    def blank(self, reader: Reader) -> Tensor:
        if isinstance(reader.finish, Standardize):
            return torch.zeros(2, *self._shape()[:-3], len(reader.finish.mean))
        return reader.scale(self.example())

    @property
    def backbone_passes(self) -> int:
        return math.prod(self._shape()[:-3]) * (self.backbone not in (None, SMALL_CNN))

    @property
    def sample_cost(self) -> int:
        side = max(self.size, 112 if self.backbone_passes else 48)
        return math.prod(self._shape()[:-3]) * 3 * side * side

    def trunk(self, example: Tensor, config: Config, fresh: bool, own: nn.Module | None) -> Trunk:
        if self.frozen:
            return Trunk(Tame(example.shape[-1]), example.shape[-1])
        module = self._backbone(config, fresh) if own is None else own
        return Trunk(module, output_width(module, example.flatten(0, -4)[:2]))

    def augment(self, batch: Tensor, warp: Warp | None) -> Tensor:
        if self.frozen:
            return batch
        if warp is None or self.augmentation == "none":
            return augment.centre_crop(batch, self.crop)
        if self.augmentation == "shift":
            return self._reorient(augment.shift(batch, warp, self.crop), warp, turning=False)
        moved = self._reorient(augment.affine(batch, warp, self.crop), warp, turning=True)
        return self._relight(moved) * _visible(batch)

    def spoil(self, batch: Tensor, options: TrainOptions) -> Tensor:
        if self.augmentation != "affine" or not options.damage:
            return batch
        return augment.occlude_some(batch.flatten(0, -4)).view(batch.shape) * _visible(batch)

    def _reorient(self, moved: Tensor, warp: Warp, turning: bool) -> Tensor:
        return moved

    def _relight(self, batch: Tensor) -> Tensor:
        return augment.jitter(batch)

    def damage(self, batch: Tensor, kind: str, amount: float | None = None) -> Tensor:
        if kind == "occluded":
            side = round(amount or self.crop * 11 / 32)
            damaged = augment.occlude(batch.flatten(0, -4), side).view(batch.shape)
        else:
            damaged = super().damage(batch, kind, amount or 0.5)
        return damaged * _visible(batch)
