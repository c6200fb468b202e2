"""Large products and solves. NumPy halves the work for a matrix times its own transpose, and its
routines are up to twice as fast as torch's on processors that are not Intel's.
"""

import scipy.linalg
import torch
from torch import Tensor


def product(left: Tensor, right: Tensor) -> Tensor:
    return torch.from_numpy(left.numpy() @ right.numpy())


def solve_ridge(gram: Tensor, ridge: Tensor | float, right_side: Tensor) -> Tensor:
    """Solve (gram + diag(ridge)) x = right_side, for a positive semi-definite `gram`."""
    matrix = gram.clone()
    matrix.diagonal().add_(ridge)
    factor = scipy.linalg.cho_factor(matrix.numpy().T, overwrite_a=True, check_finite=False)
    return torch.from_numpy(scipy.linalg.cho_solve(factor, right_side.numpy(), check_finite=False))
