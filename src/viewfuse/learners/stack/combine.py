"""Fit a combiner to the experts' answers on held-out rows, by weighted log loss."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.learners.stack.task import Task
from viewfuse.models.stack.combiner import FIRST_SLOPES, FIRST_TRUST, Combiner
from viewfuse.models.stack.panel import Answers

MIN_WEIGHT = 1e-3
MIN_POWER_SPREAD = 0.25
CORRUPTED_SHARES = (0.4, 0.1, 0.02, 0.0)  # of the gate's loss, tried in turn
MAX_GATE_COST, MAX_GATE_COST_SHARE = 0.03, 0.05  # in log loss on clean rows
MAX_ITERATIONS = 30


class HeldOut(NamedTuple):
    """Answers by experts that did not see these rows."""

    answers: Answers
    task: Task


def _minimize(loss: Callable[[], Tensor], weights: list[Tensor], free: list[Tensor]) -> None:
    """Change the tensors in place, by L-BFGS. The `weights` stay positive."""
    from scipy.optimize import minimize  # slow to import, and prediction never needs it

    tensors = [*weights, *free]
    sizes = [tensor.numel() for tensor in tensors]

    def assign(flat: np.ndarray) -> None:
        for tensor, values in zip(tensors, torch.from_numpy(flat).split(sizes), strict=True):
            tensor.data.copy_(values.view(tensor.shape))

    def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        assign(flat)
        with torch.enable_grad():
            value = loss()
        gradients = torch.autograd.grad(value, tensors, materialize_grads=True)
        return value.item(), torch.cat([x.flatten() for x in gradients]).double().numpy()

    start = torch.cat([tensor.flatten() for tensor in tensors]).double().numpy()
    bounded = sum(sizes[: len(weights)])
    bounds = [(MIN_WEIGHT, None)] * bounded + [(None, None)] * (len(start) - bounded)
    for tensor in tensors:
        tensor.requires_grad_()
    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-4}
    found = minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options)
    assign(found.x)
    for tensor in tensors:
        tensor.requires_grad_(False)


def _soft_labels(task: Task) -> Tensor:
    """Weighted one-hot labels, smoothed by about one row's worth, as in Platt scaling. That keeps
    the weights finite where the experts make no mistake.
    """
    doubt = 1 / (len(task) + 2)
    indicators = F.one_hot(task.labels, len(task.prior))
    labels = (1 - doubt) * indicators + doubt * task.prior * indicators.any(0)
    return labels * task.weights[:, None]


def _total_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """A class that is too small to be held out takes no part, or it would seem never to occur."""
    is_unseen = labels.sum(-2, keepdim=True) == 0
    return -((logits - 1e4 * is_unseen).log_softmax(-1) * labels).sum()


def calibrate(scores: Tensor, present: Tensor, task: Task) -> tuple[Tensor, Tensor, Tensor]:
    """For (rows, blocks, kinds, classes) scores: each block's expert weights, its slope on the log
    prior, and its total log loss with them. `present` is (rows, blocks).
    """
    scores = (scores - scores.mean(3, keepdim=True)) * present[..., None, None]
    counts = present.sum(0)[:, None]
    spreads = (scores.square().mean(3).sum(0) / counts.clamp_min(1)).sqrt()
    units = torch.where(spreads > 1e-6, 1 / spreads, 1)
    by_block = (scores * units[..., None]).permute(1, 2, 0, 3).flatten(2)
    labels, log_prior = present.T[..., None] * _soft_labels(task), task.prior.log()
    weights, slopes = torch.full(units.shape, 1 / units.shape[1]), torch.zeros(len(units), 1)

    def logits() -> Tensor:
        summed = (weights[:, None] @ by_block).view(labels.shape)
        return summed + ((1 + slopes) * log_prior)[:, None]

    def loss() -> Tensor:
        penalty = 0.02 * (weights - 1).square().sum() + 0.1 * slopes.square().sum()
        return _total_loss(logits(), labels) + penalty

    _minimize(loss, [weights], [slopes])
    return weights * units, slopes, -(logits().log_softmax(2) * labels).sum((1, 2))


def _fit_blocks(combiner: Combiner, clean: HeldOut) -> None:
    answers, present = clean.answers, clean.answers.present
    if combiner.views > 1:
        present = torch.cat([present, present.amax(1, keepdim=True)], 1)
    weights, slopes, _ = calibrate(answers.scores, present, clean.task)
    combiner.expert_weights.copy_(weights)
    combiner.prior_slopes.copy_(slopes)
    log_power = (answers.power + 0.01).log().where(answers.present > 0, torch.nan)
    usual = log_power.nanmean(0).nan_to_num()
    spread = (log_power - usual).square().nanmean(0).nan_to_num().sqrt()
    combiner.usual_power.copy_(usual)
    combiner.power_spread.copy_(spread.clamp_min(MIN_POWER_SPREAD))


def _weight_penalty(combiner: Combiner) -> Tensor:
    """Few held-out rows leave the blocks' weights near each other, and the bias near zero."""
    weights = combiner.block_weights
    unevenness = len(weights) * (weights - weights.mean()).square().sum() / 2
    return unevenness + 0.1 * (weights.sum() - 1).square() + 2 * combiner.bias.square().sum()


def _fit_block_weights(combiner: Combiner, clean: HeldOut) -> None:
    evidence, labels = combiner.evidence(clean.answers.scores), _soft_labels(clean.task)

    def loss() -> Tensor:
        logits = combiner.pooled(evidence, clean.answers.present) + combiner.log_prior
        return _total_loss(logits, labels) + _weight_penalty(combiner)

    _minimize(loss, [combiner.block_weights], [combiner.bias])


def _fit_gate(combiner: Combiner, clean: HeldOut, corrupted: HeldOut, share: float) -> None:
    answers = Answers(*map(torch.cat, zip(clean.answers, corrupted.answers, strict=True)))
    evidence, count = combiner.evidence(answers.scores), len(clean.task)
    signals = combiner.signals(answers, evidence)
    corrupted_weight = share / (1 - share) * count / len(corrupted.task)
    labels = torch.cat([_soft_labels(clean.task), corrupted_weight * _soft_labels(corrupted.task)])
    slopes, first_slopes = combiner.gate_slopes, torch.tensor(FIRST_SLOPES)

    def loss() -> Tensor:
        logits = combiner.pooled(evidence, combiner.trust(signals, answers.present))
        shared = slopes.mean(0)
        penalty = (
            0.1 * (shared - first_slopes).square().sum() + 0.5 * (slopes - shared).square().sum()
        )
        others = torch.cat(
            [combiner.gate_bias - FIRST_TRUST, combiner.log_importance, combiner.bends]
        )
        penalty = penalty + 0.05 * others.square().sum() + _weight_penalty(combiner)
        return _total_loss(logits + combiner.log_prior, labels) + penalty

    free: list[Tensor] = [slopes, combiner.gate_bias, combiner.log_importance, combiner.bends]
    _minimize(loss, [combiner.block_weights], free)


def fit_combiner(combiner: Combiner, clean: HeldOut, corrupted: HeldOut | None) -> None:
    _fit_blocks(combiner, clean)
    _fit_block_weights(combiner, clean)
    if corrupted is None:
        return
    labels, start = _soft_labels(clean.task), copy.deepcopy(combiner.state_dict())
    ungated = combiner.pooled(combiner.evidence(clean.answers.scores), clean.answers.present)
    loss = _total_loss(ungated + combiner.log_prior, labels)
    limit = loss + max(MAX_GATE_COST * len(labels), MAX_GATE_COST_SHARE * float(loss))
    # Where the signal lies between views, a corrupted one cannot be told from a clean one, and
    # guarding against it would cost the signal.
    for share in CORRUPTED_SHARES:
        combiner.load_state_dict(start)
        _fit_gate(combiner, clean, corrupted, share)
        if _total_loss(combiner(clean.answers), labels) <= limit:
            break
