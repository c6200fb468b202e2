"""A z-buffer rasterizer that needs no display, OpenGL or GPU."""

import math
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

ELEVATION = math.radians(30)
FILL = 0.92  # the share of the image that the widest view spans
DEPTH_STEPS = 1 << 21
EMPTY = np.iinfo(np.int32).max


def _compiled(function: Any, **options: Any) -> Any:
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # there is no folder to write to, as in a container without root
        return numba.njit(function, nogil=True, **options)


def draw_ring(
    vertices: NDArray[np.float64], faces: NDArray[np.int32], count: int, size: int
) -> NDArray[np.uint8]:
    """(count, size, size) grey images on white, from cameras round the +Z axis.

    The projection is orthographic, and all views share one scale, so proportions are kept.
    """
    vertices = vertices - (vertices.min(0) + vertices.max(0)) / 2
    vertices /= np.abs(vertices).max()
    turn = np.arange(count) * (2 * math.pi / count)
    right = np.stack([np.cos(turn), np.sin(turn), 0 * turn], 1)
    level = np.stack([-np.sin(turn), np.cos(turn), 0 * turn], 1)
    away = level * math.cos(ELEVATION) - np.array([0, 0, math.sin(ELEVATION)])
    cameras = np.stack([right, np.cross(away, right), away], 1)
    return _draw_views(np.ascontiguousarray(vertices), faces, cameras, size)


@_compiled
def _draw_views(
    vertices: NDArray[np.float64], faces: NDArray[np.int32], cameras: NDArray[np.float64], size: int
) -> NDArray[np.uint8]:
    images = np.empty((len(cameras), size, size), np.uint8)
    points = np.empty_like(vertices)
    reach = 0.0
    for camera in cameras:
        _project(vertices, camera, points)
        reach = max(reach, np.abs(points[:, :2]).max())
    scale = FILL * size / (2 * reach)
    nearest = np.empty((size, size), np.int32)
    for view, camera in enumerate(cameras):
        _project(vertices, camera * scale, points)
        nearest[:] = EMPTY
        for face in faces:
            _draw_face(points, face, nearest, 2 * scale)
        for y in range(size):
            for x in range(size):
                key = nearest[y, x]
                # Farther is darker, or parallel surfaces would merge into one flat shade.
                fade = 1.2 - 0.7 * (key >> 8) / DEPTH_STEPS
                images[view, y, x] = 255 if key == EMPTY else int((key & 255) * fade)
    return images


@_compiled
def _project(
    vertices: NDArray[np.float64], camera: NDArray[np.float64], points: NDArray[np.float64]
) -> None:
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        for axis in range(3):
            points[i, axis] = camera[axis, 0] * x + camera[axis, 1] * y + camera[axis, 2] * z


@partial(_compiled, inline="always")
def _draw_face(
    points: NDArray[np.float64], face: NDArray[np.int32], nearest: NDArray[np.int32], far: float
) -> None:
    size = len(nearest)
    middle = (size - 1) / 2
    a = (points[face[0], 1] + middle, points[face[0], 0] + middle, points[face[0], 2])
    b = (points[face[1], 1] + middle, points[face[1], 0] + middle, points[face[1], 2])
    c = (points[face[2], 1] + middle, points[face[2], 0] + middle, points[face[2], 2])
    # Sorting the corners top to bottom also makes the winding irrelevant.
    if b < a:
        a, b = b, a
    if c < b:
        b, c = c, b
    if b < a:
        a, b = b, a
    (ay, ax, az), (by, bx, bz), (cy, cx, cz) = a, b, c
    top, bottom = max(math.ceil(ay), 0), min(math.ceil(cy), size)
    area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
    if top >= bottom or abs(area) < 1e-9:
        return
    dz_dx = ((bz - az) * (cy - ay) - (cz - az) * (by - ay)) / area
    dz_dy = ((cz - az) * (bx - ax) - (bz - az) * (cx - ax)) / area
    light = (0.3 * dz_dx - 0.45 * dz_dy + 0.84) / math.sqrt(dz_dx**2 + dz_dy**2 + 1)
    shade = int(70 + 140 * max(light, 0.0))
    steps = DEPTH_STEPS / (2 * far)
    for y in range(top, bottom):
        long_edge = ax + (cx - ax) * (y - ay) / (cy - ay)
        if y < by:
            short_edge = ax + (bx - ax) * (y - ay) / (by - ay)
        else:
            short_edge = bx + (cx - bx) * (y - by) / (cy - by)
        left = max(math.ceil(min(long_edge, short_edge)), 0)
        right = min(math.ceil(max(long_edge, short_edge)), size)
        start = (az + far + dz_dy * (y - ay) + dz_dx * (left - ax)) * steps
        row = nearest[y, left:right]
        for x in range(len(row)):
            # Depth and shade share one key, so the image cannot depend on the faces' order.
            row[x] = min(row[x], (np.int32(start + dz_dx * steps * x) << 8) | shade)
