"""What photographs, depth maps and rings share: raw bytes, backbones and augmentation."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from viewfuse.data import Rows, ViewData
from viewfuse.errors import InputError
from viewfuse.formats.image import (
    SUFFIXES,
    as_mode,
    deep_pixels,
    longer_side,
    resized,
    upright_image,
)
from viewfuse.models.backbones import DEFAULT_PRETRAINED, SMALL_CNN, SmallCNN, TimmBackbone, Weights
from viewfuse.models.denoiser import Denoiser
from viewfuse.models.image_preprocessing import PREPROCESSING, Pixels
from viewfuse.models.int8_transformer import MODELS as INT8_MODELS
from viewfuse.models.timm_models import blueprint_of
from viewfuse.settings import EncoderPrecision, Settings, TrainSettings
from viewfuse.views import augmentation, heat_maps
from viewfuse.views.augmentation import Warp
from viewfuse.views.base import EncoderMode, View
from viewfuse.views.decoding import Batches, DecodedBatches
from viewfuse.views.image_stacks import channels_last
from viewfuse.views.levels import Levels, fit_levels, to_bytes
from viewfuse.views.preprocessor import Preprocessor
from viewfuse.views.thumbnails import image_thumbnail

Bytes = NDArray[np.uint8]
OCCLUDED_SHARE = 11 / 32  # of the width
LEVEL_SAMPLES = 50


def _is_present(images: Tensor) -> Tensor:
    """Per image, shaped to broadcast against the images."""
    return images.abs().amax((-3, -2, -1), keepdim=True) > 0


def _precision(backbone: str | None, wanted: EncoderPrecision | None) -> EncoderPrecision:
    """Only DINOv2 has an int8 form."""
    lacks_it = wanted == "int8" and not INT8_MODELS.fullmatch(backbone or "")
    return "float32" if wanted is None or lacks_it else wanted


class Images(View):
    suffixes: ClassVar[set[str]] = SUFFIXES
    corruptions: ClassVar[dict[str, str]] = {
        "noisy": "pixel noise of 32 levels in 255",
        "occluded": "a black square a third as wide as the image",
    }
    description: ClassVar[str] = "images"
    caller_steps: ClassVar[str] = "decode and resize; all zeros is missing"
    size: int
    crop: int
    channels: int = 3
    resize: Literal["stretch", "cover"] = "stretch"
    augmentation: Literal["none", "shift", "affine"] = "none"
    backbone: str | None = None
    """`SMALL_CNN`, a timm name, or None for a network that reads the pixels itself."""
    backbone_size: int | None = None
    blueprint: str | None = None
    """Of a backbone from the hub, so that the run opens offline."""
    frozen: bool = False
    precision: EncoderPrecision = "float32"
    denoise: bool = False
    preprocess: str = "none"
    levels: Levels = "by type"

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        if isinstance(values, list):
            return values
        if values.ndim < 3:
            raise InputError(f"view {name} must be a stack of images, but is {values.shape}")
        return channels_last(values)

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        images, backbone = settings.images, settings.model.backbones.get(name)
        size = images.size or 224
        if (images.crop or size) > size:
            raise InputError(f"setting images.crop: {images.crop} exceeds the size, {size}")
        frozen = backbone not in (None, SMALL_CNN) and not settings.model.finetune
        return cls(
            name=name,
            size=size,
            crop=images.crop or size,
            resize=images.resize,
            augmentation="none" if frozen else images.augment or "none",
            backbone=backbone,
            backbone_size=images.backbone_size,
            blueprint=blueprint_of(backbone),
            frozen=frozen,
            precision=_precision(backbone, images.precision) if frozen else "float32",
            denoise=images.denoise and backbone is not None,
            preprocess=images.preprocess,
            levels=fit_levels(cls._brightness_sample(data, rows[data.present[rows]])),
            **cls._kind_fields(data, settings),
        )

    @classmethod
    def _brightness_sample(cls, data: ViewData, rows: Rows) -> list[Any]:
        """The images that set the scale of brightness."""
        return [data.values[row] for row in rows[:: max(len(rows) // LEVEL_SAMPLES, 1)]]

    @classmethod
    def _kind_fields(cls, data: ViewData, settings: Settings) -> dict[str, Any]:
        return {}

    @classmethod
    def native_size(cls, item: Any) -> int:
        """The longer side of a sample as it came."""
        return longer_side(item)

    def decode(self, item: Any) -> Bytes:
        if (values := deep_pixels(item)) is None:
            image = upright_image(item, self.size)
        else:
            pixels = to_bytes(values, self.levels, is_file=values is not item)
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
        small = resized(as_mode(image, self.channels), self.size, self.resize)
        return np.asarray(small).reshape(self.size, self.size, self.channels)

    def _shape(self, data: ViewData | None = None) -> tuple[int, ...]:
        """Of one sample in a raw batch."""
        return (self.size, self.size, self.channels)

    def example(self, count: int = 2) -> Tensor:
        return torch.zeros(count, *self._shape(), dtype=torch.uint8)

    def open(self, data: ViewData, memory: float) -> Batches:
        values, shape = data.values, self._shape(data)
        if not data.needs_decoding and values.dtype == np.uint8 and values.shape[1:] == shape:
            return lambda rows: torch.from_numpy(values[rows])
        memory = 0 if self.frozen else memory  # a frozen backbone sees each image only once
        return DecodedBatches(self.decode, values, np.zeros(shape, np.uint8), memory)

    def _backbone(self, weights: Weights) -> nn.Module:
        if self.backbone is None or self.backbone == SMALL_CNN:
            return SmallCNN(self.channels, self.crop)
        side = self.backbone_size or self.crop
        return TimmBackbone(self.backbone, side, weights, self.blueprint, self.precision)

    def in_precision(self, precision: EncoderPrecision) -> Self:
        chosen = _precision(self.backbone, precision) if self.frozen else self.precision
        return self.model_copy(update={"precision": chosen})

    def preprocessor(self, weights: Weights) -> Preprocessor:
        denoiser = Denoiser(self.channels) if self.denoise else None
        if self.frozen:
            example = torch.zeros(1, self.channels, self.size, self.size)
            return Preprocessor.frozen(Pixels(), self._backbone(weights), example, denoiser)
        if self.preprocess == "none":
            return Preprocessor(Pixels(), repair=denoiser)
        return Preprocessor(Pixels(), PREPROCESSING[self.preprocess](self.channels, self.size))

    def trainable_encoder(self, weights: Weights) -> nn.Module | None:
        return None if self.frozen else self._backbone(weights)

    def notes_on_fit(self, preprocessor: Preprocessor) -> list[str]:
        if isinstance(preprocessor.repair, Denoiser) and preprocessor.repair.is_off:
            return [f"The classes differ in how grainy {self.name} is, so no noise is removed."]
        return []

    def _some_items(self, data: ViewData) -> list[Any]:
        rows = np.flatnonzero(data.present)
        return [data.values[row] for row in rows[:: max(len(rows) // 100, 1)]]

    def describe(self, data: ViewData, settings: Settings) -> str:
        sides = sorted({self.native_size(item) for item in self._some_items(data)})
        span = f"{sides[0]} to {sides[-1]}" if len(sides) > 1 else sides[0]
        return f"images of {span} px, read at {self.size} px"

    def describe_encoder(self, settings: Settings) -> str:
        if self.backbone == SMALL_CNN:
            return f"a network from scratch at {self.size} px"
        how: str = self.encoder_mode if settings.model.pretrained else "from scratch"
        how += f" in {self.precision}" if self.frozen else ""
        return f"{self.backbone}, {how}, at {self.backbone_size} px" if self.backbone else ""

    def thumbnail(self, sample: NDArray[Any]) -> Image.Image:
        return image_thumbnail(sample)

    def _most_telling(self, sample: Tensor) -> Tensor:
        """The sample's image, or of a ring the one with the most contrast."""
        return sample[sample.flatten(1).float().std(1).argmax()] if self.has_slots else sample

    def occlusions(self, sample: Tensor) -> Tensor:
        covered = heat_maps.occlusions(self._most_telling(sample))
        return covered[:, None] if self.has_slots else covered

    def heat_map(self, sample: Tensor, falls: Tensor) -> Image.Image:
        image = self.thumbnail(self._most_telling(sample).numpy())
        return heat_maps.beside_heat_map(image, falls)

    def outline(self, features: Tensor) -> Tensor:
        """Of pixels: a coarse copy, and how rough each quarter is."""
        if self.frozen:
            return super().outline(features)
        images = features.flatten(0, -4).cpu()
        steps = images.diff(dim=-1).abs()[..., 1:, :] + images.diff(dim=-2).abs()[..., 1:]
        roughness = F.adaptive_avg_pool2d(steps, 2).mul(20).log1p()
        parts = [F.adaptive_avg_pool2d(images, 4).flatten(1), 3 * roughness.flatten(1)]
        return torch.cat(parts, 1).unflatten(0, (len(features), -1))

    @property
    def is_traceable(self) -> bool:
        is_shrunk = self.crop > (self.backbone_size or self.crop)  # which needs antialiasing
        return self.backbone in (SMALL_CNN, DEFAULT_PRETRAINED) and not is_shrunk

    @property
    def encoder_mode(self) -> EncoderMode:
        if self.backbone in (None, SMALL_CNN):
            return "from scratch"
        return "frozen" if self.frozen else "fine-tuned"

    @property
    def caches_features(self) -> bool:
        return self.frozen or self.preprocess == "zca"

    @property
    def encoder_passes(self) -> int:
        return math.prod(self._shape()[:-3])

    @property
    def sample_cost(self) -> int:
        side = max(self.size, 112 if self.pretrained_passes else 48)  # small images grow inside
        return self.encoder_passes * 3 * side * side

    @property
    def noise_scale(self) -> float:
        return 1.0 if self.frozen else 1 / 3  # pixels span less than standardised features

    def augment(self, features: Tensor, warp: Warp | None) -> Tensor:
        if self.frozen:
            return features
        if warp is None or self.augmentation == "none":
            return augmentation.centre_crop(features, self.crop)
        if self.augmentation == "shift":
            return self._reorient(augmentation.shift(features, warp, self.crop), warp, False)
        moved = self._reorient(augmentation.affine(features, warp, self.crop), warp, True)
        return self._jitter(moved) * _is_present(features)

    def _reorient(self, moved: Tensor, warp: Warp, rotated: bool) -> Tensor:
        return moved

    def _jitter(self, images: Tensor) -> Tensor:
        return augmentation.jitter(images)

    def corrupt_for_training(self, features: Tensor, settings: TrainSettings) -> Tensor:
        if self.augmentation != "affine" or not settings.damage:
            return features
        occluded = augmentation.occlude_some(features.flatten(0, -4))
        return occluded.view(features.shape) * _is_present(features)

    def corrupt(self, scaled: Tensor, corruption: str, amount: float | None = None) -> Tensor:
        """An occlusion's `amount` is its share of the width."""
        if corruption == "occluded":
            side = round(self.crop * (amount or OCCLUDED_SHARE))
            corrupted = augmentation.occlude(scaled.flatten(0, -4), side).view(scaled.shape)
        else:
            corrupted = super().corrupt(scaled, corruption, amount or 0.5)
        return corrupted * _is_present(scaled)
