"""Ridge regression on the columns that separate the classes best, for when most are irrelevant.

Each fold ranks the columns on its own training rows. Fits on several numbers of columns are then
averaged, weighted by their skill on held-out rows.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.learners.stack.algebra import product
from viewfuse.learners.stack.task import Matrix, Task
from viewfuse.models.stack.experts import LinearExpert

COLUMN_COUNTS = (8, 32, 128, 512)
RIDGES = (0.3, 3.0)  # per column
SHARPNESS = 0.15  # a candidate's share of the average is exp(SHARPNESS * skill^2)
CORRELATED_COLUMNS, CORRELATED_ROWS = 2304, 384
MAX_CORRELATION_BONUS = 12.0


def _model_shares(task: Task) -> Tensor:
    return task.model_weights / task.model_weights.sum(1, keepdim=True).clamp_min(1e-9)


def class_covariances(matrix: Matrix, task: Task) -> Tensor:
    """(models, columns, classes): the columns' sums of products with the targets.

    Each model centres on its own rows. Centred on all, they would add up to minus the held-out
    fold, and so give its labels away.
    """
    total = torch.zeros(task.fold_count + 1, matrix.width, len(task.prior))
    means = (_model_shares(task) @ task.targets)[:, None]
    for values, part in matrix.chunks(task):
        total += values.T @ (part.model_weights[..., None] * (part.targets - means))
    return total


def _centres(matrix: Matrix, task: Task) -> Tensor:
    """(models, columns)."""
    total = sum(part.model_weights @ values for values, part in matrix.chunks(task))
    return total / task.model_weights.sum(1, keepdim=True).clamp_min(1e-9)


def relevance(covariances: Tensor, task: Task) -> Tensor:
    """(models, columns): the chi-squared statistic of a column's differences between classes."""
    return covariances.square().sum(2) / task.model_weights.sum(1, keepdim=True).clamp_min(1e-9)


def correlation_bonus(matrix: Matrix, task: Task) -> Tensor:
    """Per column, how far beyond chance it correlates with some other, on the scale of `relevance`.
    Real measurements tend to, and noise does not. It uses no label.
    """
    sample, bonuses = F.normalize(matrix.read(task.sample(CORRELATED_ROWS)), dim=0), []
    for block in sample.chunk(-(-matrix.width // CORRELATED_COLUMNS), 1):
        strongest = product(block.T, block).square_().fill_diagonal_(0).amax(1)
        bonuses.append(len(sample) * strongest - 2 * math.log(block.shape[1]))
    return torch.cat(bonuses).clamp(0, MAX_CORRELATION_BONUS)


def _ridge_path(
    matrix: Matrix,
    task: Task,
    covariances: Tensor,
    centres: Tensor,
    columns: Tensor,
    scales: Tensor,
) -> Tensor:
    """(candidates, models, columns, classes) coefficients. `columns` is (models, count), best
    first, and a column with a larger scale is penalised less.
    """
    models, count = columns.shape
    gram = torch.zeros(models, count, count)
    for values, part in matrix.chunks(task):
        for model, weights in enumerate(part.model_weights):
            chosen = values.index_select(1, columns[model]).sub_(centres[model, columns[model]])
            chosen.mul_(weights.sqrt()[:, None])
            gram[model] += product(chosen.T, chosen)
    right_side = covariances.gather(1, columns[..., None].expand(-1, -1, covariances.shape[2]))
    rounding, path = 1e-5 * gram.diagonal(dim1=1, dim2=2), []
    for size in sorted({min(size, count) for size in COLUMN_COUNTS}):
        variances = scales[:, :size].square()
        for ridge in RIDGES:
            penalty = ridge * variances.sum(1, keepdim=True) / variances + rounding[:, :size]
            factor = torch.linalg.cholesky(gram[:, :size, :size] + penalty.diag_embed())
            solution = torch.cholesky_solve(right_side[:, :size], factor)
            path.append(F.pad(solution, (0, 0, 0, count - size)))
    return torch.stack(path)


def _shares(
    matrix: Matrix, task: Task, centres: Tensor, paths: list[tuple[Tensor, Tensor]]
) -> Tensor:
    """Each candidate's factor in the average, which also evens out their scales."""
    held_out = task.take(task.folds >= 0)
    count = sum(len(path) for _, path in paths)
    scores = torch.zeros(count, len(held_out), len(task.prior))
    for fold in range(task.fold_count):
        if len(part := held_out.fold(fold)):
            by_ranking = [
                (matrix.read(part, cols[fold]) - centres[fold, cols[fold]]) @ path[:, fold]
                for cols, path in paths
            ]
            scores[:, held_out.folds == fold] = torch.cat(by_ranking)
    sizes = scores.square().sum((1, 2)).sqrt()
    if not sizes.all():
        return torch.full((count,), 1 / count)
    shares = (SHARPNESS * held_out.skill(scores).clamp_min(0).square()).softmax(0)
    return shares * (shares @ sizes) / sizes


def fit_linear(
    matrix: Matrix, task: Task, covariances: Tensor, bonus: Tensor
) -> list[LinearExpert]:
    """A model for each fold, and last the final one."""
    scores, centres = relevance(covariances, task), _centres(matrix, task)
    ridge_path = partial(_ridge_path, matrix, task, covariances, centres)
    columns = scores.topk(min(COLUMN_COUNTS[-1], matrix.width)).indices
    paths = [(columns, ridge_path(columns, torch.ones(columns.shape)))]
    if matrix.width > COLUMN_COUNTS[-2]:
        best, columns = (scores + bonus).topk(COLUMN_COUNTS[-2])
        paths.append((columns, ridge_path(columns, best + 0.01)))
    shares = _shares(matrix, task, centres, paths).split([len(path) for _, path in paths])
    weights = torch.zeros_like(covariances)
    for (columns, path), factors in zip(paths, shares, strict=True):
        average = torch.tensordot(factors, path, 1)
        weights.scatter_add_(1, columns[..., None].expand_as(average), average)
    return [LinearExpert(x.clone(), centre) for x, centre in zip(weights, centres, strict=True)]
