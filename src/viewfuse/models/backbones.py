"""Networks that turn standardised images, (batch, channels, height, width), into features."""

import difflib
import logging
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.errors import InputError
from viewfuse.models.image_preprocessing import PIXEL_MIDDLE, PIXEL_STEP

SMALL_CNN = "cnn"
DEFAULT_PRETRAINED = "vit_small_patch14_dinov2.lvd142m"


class Weights(NamedTuple):
    """Where an encoder's first weights come from. By default they are random."""

    pretrained: bool = False
    file: str | None = None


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


class TimmBackbone(nn.Module):
    """Any timm model without its classifier, resizing and normalising as its weights expect."""

    gain: Tensor
    offset: Tensor

    def __init__(self, name: str, size: int, weights: Weights) -> None:
        super().__init__()
        self.size = size
        self.net: Any = _create(name, size, weights)
        expected: Any = self.net.pretrained_cfg
        mean, std = (torch.tensor(expected[key]).view(-1, 1, 1) for key in ("mean", "std"))
        self.register_buffer("gain", PIXEL_STEP / 255 / std)
        self.register_buffer("offset", (PIXEL_MIDDLE / 255 - mean) / std)

    def cast_to_bfloat16(self) -> None:
        for module in self.net.bfloat16().modules():
            if hasattr(module, "fused_attn") and self.gain.is_cpu:
                module.fused_attn = False  # timm's switch; at our few tokens it is slower

    def forward(self, images: Tensor) -> Tensor:
        images = images[:, :3]  # of depth, the normals
        if images.shape[-1] != self.size:
            shrinking = images.shape[-1] > self.size
            images = F.interpolate(images, self.size, mode="bicubic", antialias=shrinking)
        images = images * self.gain + self.offset
        dtype = next(self.net.parameters()).dtype
        return self.net(images.to(dtype).contiguous(memory_format=torch.channels_last))


def _create(name: str, size: int, weights: Weights) -> nn.Module:
    import timm  # takes seconds, and tables never need it

    if ":" in name or not timm.is_model(name):
        nearest = ", ".join(difflib.get_close_matches(name, timm.list_models(), cutoff=0.4))
        raise InputError(
            f"there is no model {name!r}. Give auto, {SMALL_CNN}, one of the papers' networks or "
            f"a timm name, such as {nearest or 'resnet18'}."
        )
    options: dict[str, Any] = {"pretrained": weights.pretrained, "num_classes": 0}
    if weights.file:
        options["pretrained_cfg_overlay"] = {"file": weights.file}
    if timm.get_pretrained_cfg_value(name.partition(".")[0], "fixed_input_size"):
        options["img_size"] = size
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)  # it logs each retry; the error below says it once
    try:
        return timm.create_model(name, **options)
    except Exception as error:
        raise InputError(
            f"cannot get {name} ({str(error).splitlines()[0][:160]}). Offline, train from scratch "
            f"with --model {SMALL_CNN}, or set model.weights to a local safetensors file."
        ) from error
    finally:
        hub_log.setLevel(level)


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
