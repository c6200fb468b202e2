"""Networks that turn standardised images, (batch, channels, height, width), into features."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.errors import InputError
from viewfuse.models import timm_models
from viewfuse.models.image_preprocessing import PIXEL_MIDDLE, PIXEL_STEP
from viewfuse.models.int8_transformer import Int8Transformer, SavedTensors
from viewfuse.models.timm_models import Weights
from viewfuse.runtime import is_exporting
from viewfuse.settings import EncoderPrecision

SMALL_CNN = "cnn"
DEFAULT_PRETRAINED = "vit_small_patch14_dinov2.lvd142m"


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class SmallCNN(nn.Sequential):
    """A network to train from scratch, with one more stage for each doubling of the image."""

    def __init__(self, channels: int, size: int) -> None:
        width, stride = 32, 1 if size < 48 else 2
        layers = conv_block(channels, width, 2 * stride + 1, stride)
        size //= stride
        stages = max(size.bit_length() - 3, 1)  # down to maps of about 4 x 4
        for stage in range(stages):
            wider = min(2 * width, 256)
            layers += [nn.MaxPool2d(2), *conv_block(width, wider)]
            layers += conv_block(wider, wider) if stage < max(stages - 2, 1) else []
            width = wider
        super().__init__(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten())


_INT8_COPIES = WeakKeyDictionary[nn.Module, Int8Transformer]()  # these cannot be copied or pickled


class TimmBackbone(nn.Module):
    """Any timm model without its classifier, resizing and normalising as its weights expect.

    A `precision` below float32 is for a frozen one. Rounding that coarse would let a batch's size
    change the features, so the images then go one at a time.
    """

    gain: Tensor
    offset: Tensor

    def __init__(
        self,
        name: str,
        size: int,
        weights: Weights,
        blueprint: str | None = None,
        precision: EncoderPrecision = "float32",
    ) -> None:
        super().__init__()
        self.name, self.size, self.precision = name, size, precision
        needs_no_timm = weights.saved and precision == "int8"
        net: Any = (
            SavedTensors(name)
            if needs_no_timm
            else timm_models.create(name, size, weights, blueprint)
        )
        self.net, self.width = net, net.head_hidden_size
        expected: Any = self.net.pretrained_cfg
        mean, std = (torch.tensor(expected[key]).view(-1, 1, 1) for key in ("mean", "std"))
        self.register_buffer("gain", PIXEL_STEP / 255 / std)
        self.register_buffer("offset", (PIXEL_MIDDLE / 255 - mean) / std)

    def __repr__(self) -> str:
        """With its tensors, this decides its features, and so keys their cache."""
        return f"TimmBackbone({self.name}, {self.size}, {self.precision})"

    def _as_expected(self, images: Tensor) -> Tensor:
        images = images[:, :3]  # of depth, the normals
        if images.shape[-1] != self.size:
            shrinking = images.shape[-1] > self.size
            images = F.interpolate(images, self.size, mode="bicubic", antialias=shrinking)
        return (images * self.gain + self.offset).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        if self.precision == "float32" or is_exporting():
            return self.net(self._as_expected(images))
        singles = [self._as_expected(image.contiguous()[None]) for image in images]
        if self.precision == "bfloat16":
            with torch.autocast(images.device.type, torch.bfloat16):
                return torch.cat([self.net(single) for single in singles])
        if self not in _INT8_COPIES:
            _INT8_COPIES[self] = Int8Transformer(self.net.state_dict())
        return _INT8_COPIES[self](torch.cat(singles))


def output_width(encoder: nn.Module, example: Tensor) -> int:
    was_training = encoder.training
    with torch.no_grad():
        output = encoder.eval()(example)
    encoder.train(was_training)
    if output.ndim != 2:
        raise InputError(
            f"an encoder must return (batch, features), but {type(encoder).__name__} returned "
            f"{tuple(output.shape)}; end it with pooling and nn.Flatten()"
        )
    return output.shape[1]
