"""Kernel ridge regression with the Gaussian kernel exp(-|x - y|^2), stored without any row.

A few thousand rows are solved exactly, and the solution is then rewritten on landmarks. More rows
are solved on the landmarks directly (the Nystrom method), in time linear in their number.
"""

import torch
from torch import Tensor

from viewfuse.learners.stack.algebra import product, solve_ridge
from viewfuse.learners.stack.landmarks import ROWS_PER_LANDMARK, landmark_limit, make_landmarks
from viewfuse.learners.stack.task import NEVER_HELD_OUT, Matrix, Task
from viewfuse.models.stack.experts import KernelExpert

MAX_EXACT_ROWS = 5000
RIDGES = (0.03, 0.5)
JITTER = 1e-3  # keeps the coefficients small enough for float32


def _fading(points: Tensor) -> Tensor:
    return points.square().sum(1, keepdim=True).neg_().exp_()


def _gaussian(left: Tensor, right: Tensor, inner: Tensor | None = None) -> Tensor:
    inner = product(left, right.T) if inner is None else inner
    exponents = inner.mul_(2).sub_(right.square().sum(1)).sub_(left.square().sum(1, keepdim=True))
    return exponents.clamp_max_(0).exp_()


def _nonlinear_part(left: Tensor, right: Tensor) -> Tensor:
    """The kernel less the constant and linear terms of its power series. That is a kernel too."""
    inner = product(left, right.T)
    linear = (2 * inner).add_(1).mul_(_fading(left)).mul_(_fading(right).T)
    return _gaussian(left, right, inner).sub_(linear)


def _exact_duals(points: Tensor, task: Task) -> Tensor:
    """(models, rows, classes) coefficients, with the ridge that does best on held-out rows."""
    kernel, ridges = _gaussian(points, points), torch.tensor(RIDGES)
    duals = torch.zeros(len(RIDGES), task.fold_count + 1, *task.targets.shape)
    scores = torch.zeros(len(RIDGES), *task.targets.shape)
    # However heavy a row is, its ridge stays above the kernel's rounding error.
    penalties = (ridges[:, None] / task.weights).clamp_min(JITTER)
    for fold in range(task.fold_count):
        known, held = (task.folds != fold).nonzero()[:, 0], task.folds == fold
        block = kernel.index_select(0, known).index_select(1, known)
        for number, penalty in enumerate(penalties):
            duals[number, fold, known] = solve_ridge(block, penalty[known], task.targets[known])
        scores[:, held] = kernel[held] @ duals[:, fold]
    best = int(task.skill(scores).argmax())
    duals[best, -1] = solve_ridge(kernel, penalties[best], task.targets)
    return duals[best]


def _fit_exactly(matrix: Matrix, task: Task) -> list[KernelExpert]:
    """The solution's linear part is kept exactly. The rest is projected onto the landmarks."""
    points = matrix.read(task)
    duals, landmarks = _exact_duals(points, task), make_landmarks(points)
    duals = duals.transpose(0, 1).flatten(1)  # every model's classes side by side
    wanted = _nonlinear_part(landmarks, points) @ duals
    bumps = solve_ridge(_nonlinear_part(landmarks, landmarks), JITTER, wanted)
    # A whole bump has a linear part of its own, which must not count twice.
    on_points, on_landmarks = _fading(points) * duals, _fading(landmarks) * bumps
    slopes = 2 * (points.T @ on_points - landmarks.T @ on_landmarks)
    intercepts = on_points.sum(0) - on_landmarks.sum(0)
    by_model = (x.split(len(task.prior), -1) for x in (bumps, slopes, intercepts))
    return [
        KernelExpert(landmarks, *(part.contiguous() for part in parts))
        for parts in zip(*by_model, strict=True)
    ]


def _fit_on_landmarks(matrix: Matrix, task: Task) -> list[KernelExpert]:
    # A held-out row must be as far from the landmarks as a new one would be.
    pool = task.take(task.folds == NEVER_HELD_OUT)
    pool = pool.sample(2 * ROWS_PER_LANDMARK * landmark_limit(matrix.width))
    landmarks, classes = make_landmarks(matrix.read(pool)), len(task.prior)
    inner = _gaussian(landmarks, landmarks)
    inner.diagonal().add_(JITTER)
    factor = torch.linalg.cholesky(inner.double())
    whitening = torch.linalg.inv(factor).T.float().contiguous()  # float32 sums need this first

    def features(points: Tensor) -> Tensor:
        return product(_gaussian(points, landmarks), whitening)

    def products(part: Task) -> Tensor:
        """The features' Gram matrix, with their products with the targets beside it."""
        total = torch.zeros(len(inner), len(inner) + classes, dtype=torch.float64)
        for points, chunk in matrix.chunks(part):
            roots = chunk.weights.sqrt()[:, None]
            values = features(points).mul_(roots)
            total[:, :-classes] += product(values.T, values)
            total[:, -classes:] += values.T @ (chunk.targets * roots)
        return total

    def solve(total: Tensor, ridge: float) -> Tensor:
        return solve_ridge(total[:, :-classes], ridge, total[:, -classes:]).float()

    folds = [task.fold(number) for number in range(task.fold_count)]
    by_fold = [products(fold) for fold in folds]
    total = sum(by_fold, products(task.take(task.folds == NEVER_HELD_OUT)))
    solutions = [torch.stack([solve(total - own, r) for r in RIDGES]) for own in by_fold]
    skill = torch.zeros(len(RIDGES))
    for fold, candidates in zip(folds, solutions, strict=True):
        skill += fold.skill(features(matrix.read(fold)) @ candidates)
    best = int(skill.argmax())
    chosen = [*(candidates[best] for candidates in solutions), solve(total, RIDGES[best])]
    no_line = torch.zeros(matrix.width, classes), torch.zeros(classes)
    return [KernelExpert(landmarks, whitening @ x, *no_line) for x in chosen]


def fit_kernel(matrix: Matrix, task: Task) -> list[KernelExpert]:
    """A model for each fold, and last the final one."""
    return (_fit_exactly if len(task) <= MAX_EXACT_ROWS else _fit_on_landmarks)(matrix, task)
