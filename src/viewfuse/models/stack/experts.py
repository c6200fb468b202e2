"""Fitted experts. Each maps embedded samples to (batch, classes) scores, of any scale."""

import torch
from torch import Tensor, nn

from viewfuse.models.stack.embedding import Embedded


class LinearExpert(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, centre: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", 0 * weight[0] if centre is None else -centre @ weight)

    def forward(self, samples: Embedded) -> Tensor:
        return torch.addmm(self.bias, samples.columns, self.weight)


class KernelExpert(nn.Module):
    """Gaussian bumps on `landmarks`, plus a linear function that fades away from the origin:

    sum_j coefficients_j * exp(-|x - landmark_j|^2) + exp(-|x|^2) * (x @ slope + intercept)
    """

    landmarks: Tensor
    squared_norms: Tensor
    coefficients: Tensor
    slope: Tensor
    intercept: Tensor

    def __init__(
        self, landmarks: Tensor, coefficients: Tensor, slope: Tensor, intercept: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("landmarks", landmarks)
        self.register_buffer("squared_norms", landmarks.square().sum(1))
        self.register_buffer("coefficients", coefficients)
        self.register_buffer("slope", slope)
        self.register_buffer("intercept", intercept)

    @classmethod
    def blank(cls, width: int, landmarks: int, classes: int) -> KernelExpert:
        shapes = (landmarks, width), (landmarks, classes), (width, classes), (classes,)
        return cls(*map(torch.zeros, shapes))

    def forward(self, samples: Embedded) -> Tensor:
        points = samples.points
        fading = -points.square().sum(1, keepdim=True)
        exponents = torch.addmm(fading - self.squared_norms, points, self.landmarks.T, alpha=2)
        linear = torch.addmm(self.intercept, points, self.slope) * fading.exp()
        return torch.addmm(linear, exponents.exp_(), self.coefficients)


class TreeExpert(nn.Module):
    """Boosted decision trees, as one table of nodes. A leaf's children are itself.

    `roots` is (rounds, outputs), and `output_classes` maps those outputs to the classes.
    """

    roots: Tensor
    column: Tensor
    threshold: Tensor
    children_of: Tensor
    value: Tensor
    output_classes: Tensor

    def __init__(self, rounds: int, outputs: int, nodes: int, depth: int, classes: int) -> None:
        super().__init__()
        self.shape, self.depth = (rounds, outputs, nodes, depth), depth
        self.register_buffer("roots", torch.zeros(rounds * outputs, dtype=torch.long))
        self.register_buffer("column", torch.zeros(nodes, dtype=torch.long))
        self.register_buffer("threshold", torch.zeros(nodes))
        self.register_buffer("children_of", torch.zeros(2 * nodes, dtype=torch.long))
        self.register_buffer("value", torch.zeros(nodes))
        self.register_buffer("output_classes", torch.zeros(outputs, classes))

    def forward(self, samples: Embedded) -> Tensor:
        columns = samples.columns
        nodes = self.roots.expand(columns.shape[0], -1)
        for _ in range(self.depth):
            goes_right = columns.gather(1, self.column[nodes]) > self.threshold[nodes]
            nodes = self.children_of[2 * nodes + goes_right]
        leaves = self.value[nodes].reshape(-1, *self.shape[:2])  # unflatten traces a fixed batch
        return leaves.sum(1) @ self.output_classes
