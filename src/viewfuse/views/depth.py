"""Depth maps, encoded as surface normals and relief."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from viewfuse.data import DepthFile, Intrinsics, Rows, ViewData
from viewfuse.errors import InputError
from viewfuse.formats.image import (
    deep_pixels,
    is_tiff,
    longer_side,
    plane_count,
    resized,
    upright_image,
)
from viewfuse.settings import Settings
from viewfuse.views.augmentation import Warp
from viewfuse.views.image_stacks import is_image_stack
from viewfuse.views.images import Bytes, Images

Floats = NDArray[np.float32]
LARGEST_WORKING_SIDE = 1024
SMOOTH_STEP = 0.01  # of the depth, from one pixel to the next


def read_depth(item: Path | DepthFile | NDArray[Any], encoding: str = "plain") -> Floats:
    """Depth in the file's own unit, with zero wherever there is no reading."""
    if isinstance(item, DepthFile):
        return read_depth(item.path, item.encoding or encoding)
    if (values := deep_pixels(item)) is None:
        assert isinstance(item, Path)
        image = upright_image(item)
        values = np.asarray(image.convert("RGB") if image.mode == "P" else image)
    if values.ndim == 3:
        if values.shape[2] > 2 and (values[..., 0] != values[..., 1]).any():
            raise InputError(
                f"{item if isinstance(item, Path) else 'an array'}: is coloured, so it holds no "
                "distances. Give raw depth, or set its view's kind to image in [data.kinds]."
            )
        values = values[..., 0]
    if encoding == "sunrgbd":
        stored = values.astype(np.uint16)
        values = (stored >> 3) | (stored << 13)
    return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0).clip(min=0)


def fill_holes(depth: Floats) -> Floats:
    """Give each hole its nearest reading. Blending holes in would invent surfaces."""
    from scipy.ndimage import distance_transform_edt

    holes = depth == 0
    if not holes.any() or holes.all():
        return depth
    return depth[tuple(distance_transform_edt(holes, return_distances=False, return_indices=True))]


def surface_normals(depth: Floats, intrinsics: Intrinsics | None = None) -> Floats:
    """(height, width, 3) unit normals facing the camera: x right, y down, z towards it.

    `intrinsics` is (fx, fy, cx, cy) in 0-based pixels. Unknown, the view is taken to span 53
    degrees. The result does not depend on the unit of depth.
    """
    height, width = depth.shape
    fx, fy, cx, cy = intrinsics or (max(depth.shape),) * 2 + ((width - 1) / 2, (height - 1) / 2)
    # Inverse depth is linear in the pixel position on a plane, so differences are exact there.
    inverse = np.median(depth) / depth.astype(np.float64)
    down, across = (
        np.gradient(inverse, axis=axis) if side > 1 else 0 * inverse
        for axis, side in enumerate(depth.shape)
    )
    forward = inverse - (np.arange(width) - cx) * across - (np.arange(height)[:, None] - cy) * down
    normals = np.stack([-fx * across, -fy * down, forward])
    return np.moveaxis(normals / np.sqrt((normals**2).sum(0)), 0, 2).astype(np.float32)


def relief(depth: Floats) -> Floats:
    """Depth relative to the image's middle, from -1 to 1, finest near that distance."""
    top, left = depth.shape[0] // 4, depth.shape[1] // 4
    middle = np.median(depth[top : depth.shape[0] - top, left : depth.shape[1] - left])
    return (np.arcsinh(np.log(depth / middle) / 0.02) / 4).clip(-1, 1)


def _looks_like_depth(values: NDArray[Any]) -> bool:
    """Smooth surfaces, with holes where the camera got no reading."""
    depth = read_depth(values)
    is_pair = (depth[:, 1:] > 0) & (depth[:, :-1] > 0)
    if depth.all() or not is_pair.any():
        return False
    return bool(np.median(np.abs(np.diff(depth))[is_pair] / depth[:, 1:][is_pair]) < SMOOTH_STEP)


def _holds_depth(name: str, path: Path, notes: list[str]) -> bool:
    is_named, values = "depth" in name.casefold(), deep_pixels(path)
    if values is None or values.dtype == np.uint8:
        if is_named and np.ptp(np.asarray(upright_image(path).convert("RGB")), axis=2).any():
            notes.append(f"View {name} is colourised depth, so it is read as ordinary images.")
            return False
        if is_named:
            notes.append(f"View {name} has 8-bit depth, which is coarse; 16 bits would be better.")
        return is_named
    if is_named or values.ndim > 2 or plane_count(path) > 1:
        return is_named
    # Microscopes and scanners write 16-bit TIFF. Depth cameras write PNG, but so may an X-ray.
    is_scan = (is_tiff(path) and values.dtype.kind != "f") or not _looks_like_depth(values)
    kind, other = ("image", "depth") if is_scan else ("depth", "image")
    notes.append(
        f"View {name} has 16-bit or floating-point grey pixels, and is read as {kind}. If that is "
        f"wrong, set data.kinds.{name} to {other}."
    )
    return not is_scan


class Depth(Images):
    kind: ClassVar[str] = "depth"
    description: ClassVar[str] = "depth maps"
    caller_steps: ClassVar[str] = "fill holes, take normals and resize; all zeros is missing"
    encoding: str = "plain"
    intrinsics: Intrinsics | None = None

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        for item in values if isinstance(values, list) else []:
            if isinstance(item, Path):
                with suppress(InputError):  # the first that opens
                    return _holds_depth(name, item, notes)
        return is_image_stack(values) and "depth" in name.casefold()

    @classmethod
    def _kind_fields(cls, data: ViewData, settings: Settings) -> dict[str, Any]:
        depth = settings.depth
        channels = 4 if depth.relief else 3
        return {"channels": channels, "encoding": depth.encoding, "intrinsics": depth.intrinsics}

    @classmethod
    def _brightness_sample(cls, data: ViewData, rows: Rows) -> list[Any]:
        return []

    @classmethod
    def native_size(cls, item: Any) -> int:
        return longer_side(item.path if isinstance(item, DepthFile) else item)

    def decode(self, item: Any) -> Bytes:
        depth = read_depth(item, self.encoding)
        intrinsics = self.intrinsics or getattr(item, "intrinsics", None)
        if (step := -(-max(depth.shape) // LARGEST_WORKING_SIDE)) > 1:
            depth = depth[::step, ::step]  # picking pixels blends no hole into a reading
            intrinsics = intrinsics and tuple(value / step for value in intrinsics)
        if not depth.any():
            return np.zeros(self._shape(), np.uint8)
        depth = fill_holes(depth)
        planes = [*np.moveaxis(surface_normals(depth, intrinsics), 2, 0), relief(depth)]
        small = [
            np.asarray(resized(Image.fromarray(p), self.size, self.resize))
            for p in planes[: self.channels]
        ]
        return ((np.stack(small, 2) + 1) * 127.5).round().clip(0, 255).astype(np.uint8)

    def describe(self, data: ViewData, settings: Settings) -> str:
        maps = [read_depth(item, self.encoding)[::2, ::2] for item in self._some_items(data)]
        depths = np.concatenate([depth.ravel() for depth in maps])
        if not len(readings := depths[depths > 0]):
            return "nothing but holes"
        unit = settings.depth.metres_per_unit or (0.001 if np.median(readings) > 100 else 1)
        origin = "" if settings.depth.metres_per_unit else " (the unit is a guess)"
        return (
            f"{super().describe(data, settings)}; depth {readings.min() * unit:.2f} to "
            f"{readings.max() * unit:.2f} m{origin}, {1 - len(readings) / len(depths):.1%} holes"
        )

    def _reorient(self, moved: Tensor, warp: Warp, rotated: bool) -> Tensor:
        """Normals rotate and mirror with the image."""
        sideways = torch.einsum("nji,njhw->nihw", warp.rotation(rotated), moved[:, :2])
        return torch.cat([sideways, moved[:, 2:]], 1)

    def _jitter(self, images: Tensor) -> Tensor:
        return images
