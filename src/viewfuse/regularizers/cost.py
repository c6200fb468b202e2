"""The costs that the default forms put on a squared distance.

Each starts as the papers' quadratic, so its gradient is near zero while a layer's outputs are, and
cannot swamp the first steps. Each flattens past a knee, and `strength` moves that knee, so neither
large outputs nor a large strength outweigh the classification loss.
"""

import torch
from torch import Tensor

FORM_VERSION = 2  # raise it with any change to a default form, so that saved results are redone
REFERENCE_WIDTH = 10

# These were chosen on the tuning cases in benchmarks/attach.
EDGE_WEIGHT, EDGE_KNEE = 2.4, 8.0
VIEWS_WEIGHT, VIEWS_KNEE = 0.1, 1.5


def width_factor(width: int) -> float:
    """Scales a sum over `width` outputs, so that a wider layer does not weigh more."""
    return REFERENCE_WIDTH / max(width, REFERENCE_WIDTH)


def edge_cost(distance: Tensor, strength: float) -> Tensor:
    """Min-Max's cost. It is bounded, so a model that needs large logits to fit can keep them.

    A strength above 1 raises the bound but not the first slope, since a steeper one flattens the
    logits of a model that is still learning.
    """
    distance, height = min(strength, 1) * distance, max(strength, 1)
    return EDGE_WEIGHT * height * distance / (distance + EDGE_KNEE * height)


def disagreement_cost(mean_square: Tensor, parts: Tensor, strength: float) -> Tensor:
    """The cost of views whose contributions, `parts`, differ by `mean_square` per output.

    It is a logarithm, which keeps pulling at any scale, since a hidden layer has no natural one.
    """
    width = parts.shape[2:].numel()
    distance = mean_square * (strength * width * width_factor(width))
    return VIEWS_WEIGHT * torch.log1p(distance / VIEWS_KNEE)
