"""The loss, the regularizers and the optimizer that the settings describe."""

import dataclasses
import math
from fnmatch import fnmatchcase

import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.errors import InputError, format_list
from viewfuse.learners.network.plan import Schedule
from viewfuse.models.network import Network, Output
from viewfuse.regularizers import REGULARIZERS, Attachment, Regularizer, attach
from viewfuse.regularizers.base import ViewRegularizer
from viewfuse.runtime import to_device
from viewfuse.settings import Settings

WARM_UP_SHARE = 0.1
VIEW_HEADS_WEIGHT = 3.0


def regularize(network: Network, plan: Settings, global_batch: bool) -> Attachment:
    targets: dict[str, list[Regularizer]] = {}
    try:
        for name, options in (plan.regularizers or {}).items():
            if (kind := REGULARIZERS.get(name)) is None:
                raise ValueError(f"{name} is not one of {format_list(list(REGULARIZERS))}")
            given = options.model_dump(exclude={"layer"}, exclude_none=True)
            if unknown := set(given) - {field.name for field in dataclasses.fields(kind)}:
                raise ValueError(f"{name} takes no {format_list(sorted(unknown))}")
            if issubclass(kind, ViewRegularizer):
                layer = options.layer or network.fusion_layer
                if layer == network.fusion_layer and (options.partitions or 1) == 1:
                    given["views"] = network.fusion_widths
            else:
                layer = options.layer or network.classifier_layer
                # The paper's formula reads the last hidden layer, and the default form the logits.
                reads_hidden_layer = options.layer is None and options.lam is not None
                given["on"] = "input" if reads_hidden_layer else "output"
            if options.lam != 0 and options.strength != 0:
                targets.setdefault(layer, []).append(kind(**given))
        return attach(network, targets, global_batch=global_batch, advise=False)
    except ValueError as error:
        raise InputError(f"setting regularizers: {error}") from None


def sample_losses(
    output: Output, labels: Tensor, informative: Tensor | None, smoothing: float
) -> Tensor:
    """(batch,) cross-entropies, summed over the network's outputs. `informative` flags, per view,
    the samples for which that view alone can give the right class.
    """

    def entropies(logits: Tensor) -> Tensor:
        flat, repeated = logits.flatten(0, 1).float(), labels.repeat(len(logits))
        losses = F.cross_entropy(flat, repeated, reduction="none", label_smoothing=smoothing)
        return losses.view(len(logits), -1)

    losses = entropies(output.logits[None] if output.branches is None else output.branches).sum(0)
    if output.view_logits is None or informative is None:
        return losses
    view_losses = entropies(output.view_logits) * to_device(informative, labels.device)
    return losses + VIEW_HEADS_WEIGHT * view_losses.mean(0)


def make_optimizer(network: Network, schedule: Schedule) -> torch.optim.Optimizer:
    """Each group's `factor` is the product of the `rate_factors` that match its parameters."""
    groups, factors = dict[float, list[Tensor]](), schedule.rate_factors or {}
    for name, parameter in network.named_parameters():
        factor = math.prod(factors[pattern] for pattern in factors if fnmatchcase(name, pattern))
        if parameter.requires_grad:
            groups.setdefault(factor, []).append(parameter)
    listed = [{"params": members, "factor": factor} for factor, members in groups.items()]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(listed, momentum=0.9, weight_decay=schedule.weight_decay, fused=True)
    return torch.optim.AdamW(listed, weight_decay=schedule.weight_decay, fused=True)


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    """Tenfold drops at the milestones, or else a linear rise and fall."""
    peak = schedule.learning_rate
    if schedule.milestones is not None:
        return peak * 0.1 ** sum(step >= round(share * steps) for share in schedule.milestones)
    rise = (step + 1) / (WARM_UP_SHARE * steps)
    return peak * min(1.0, rise, (steps - step) / ((1 - WARM_UP_SHARE) * steps))
