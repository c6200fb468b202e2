"""Heat maps by occlusion, after Zeiler and Fergus: cover each region, and see what is lost."""

import numpy as np
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

CELLS = 5  # a side; each square covers two by two of them
SQUARES = CELLS - 1
HEAT = np.array([255, 40, 0])
FAINT_FALL = 0.5  # in log-odds; a map whose falls are all smaller is drawn paler


def occlusions(image: Tensor) -> Tensor:
    """The (height, width, channels) image, and a copy for each square, in its median colour."""
    edges = np.linspace(0, len(image), CELLS + 1).round().astype(int)
    copies = image.repeat(1 + SQUARES**2, 1, 1, 1)
    for copy, (row, column) in zip(copies[1:], np.ndindex(SQUARES, SQUARES), strict=True):
        square = copy[edges[row] : edges[row + 2], edges[column] : edges[column + 2]]
        square[:] = image.flatten(0, 1).median(0).values
    return copies


def beside_heat_map(image: Image.Image, falls: Tensor) -> Image.Image:
    """The image, and a grey copy that is red where covering it costs most."""
    squares = F.pad(falls.float().view(1, 1, SQUARES, SQUARES), (1, 1, 1, 1), mode="replicate")
    cells = F.avg_pool2d(squares, 2, 1)
    heat = F.interpolate(cells, image.size[::-1], mode="bicubic")[0, 0].clamp_min(0).numpy()
    opacity = 0.75 * (heat / max(heat.max(), FAINT_FALL))[..., None] ** 2
    grey = np.asarray(image.convert("L"))[..., None]
    coloured = (1 - opacity) * grey + opacity * HEAT
    return Image.fromarray(np.hstack([np.asarray(image), coloured.astype(np.uint8)]))
