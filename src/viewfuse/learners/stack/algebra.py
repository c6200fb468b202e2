"""Large products and solves, on whichever library is faster.

On one thread, NumPy and SciPy are up to twice as fast as torch. On several, their idle threads spin
and starve torch's, which made small fits ten times slower. So they get one, and torch takes over
where there are many cores.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

MANY_THREADS = 3


@cache
def _thread_pools(user_api: str) -> Any:
    return ThreadpoolController().select(user_api=user_api)


def one_thread(user_api: str) -> AbstractContextManager[Any]:
    """For "blas", which NumPy and SciPy use, or "openmp", which scikit-learn does."""
    return _thread_pools(user_api).limit(limits=1)


def product(left: Tensor, right: Tensor) -> Tensor:
    if torch.get_num_threads() >= MANY_THREADS:
        return left @ right
    return torch.from_numpy(left.numpy() @ right.numpy())


def solve_ridge(gram: Tensor, ridge: Tensor | float, right_side: Tensor) -> Tensor:
    """Solve (gram + diag(ridge)) x = right_side, for a positive semi-definite `gram`."""
    matrix = gram.clone()
    matrix.diagonal().add_(ridge)
    if torch.get_num_threads() >= MANY_THREADS:
        return torch.cholesky_solve(right_side, torch.linalg.cholesky(matrix))
    factor = scipy.linalg.cho_factor(matrix.numpy().T, overwrite_a=True, check_finite=False)
    return torch.from_numpy(scipy.linalg.cho_solve(factor, right_side.numpy(), check_finite=False))
