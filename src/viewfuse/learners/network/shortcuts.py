"""Spend less on a frozen encoder, wherever a trial on training rows shows no loss."""

from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.data import Rows, Split, group_codes, subsample
from viewfuse.learners.context import FitContext
from viewfuse.models.stack.panel import as_vectors
from viewfuse.settings import Overrides, Settings
from viewfuse.views import complete_encoder_settings, encoder_shortcuts

TRIAL_SAMPLES, SAMPLES_PER_CLASS = 200, 10
RIDGE, SHARPNESS = 0.05, 1.5
MAX_ERROR = 0.8  # as a share of guessing's
ALLOWED_RISE = 0.015  # in that error; on CIFAR-10, about half a point of accuracy
ALLOWED_MISTAKES = 0.005  # with no more, a costlier choice has nothing to gain


def _trial_rows(context: FitContext, rows: Rows, seed: int) -> Rows:
    """Of only some classes if there are many, since a class needs several samples to show."""
    labels = context.targets[rows]
    largest = labels.bincount().argsort(descending=True, stable=True)
    rows = rows[torch.isin(labels, largest[: TRIAL_SAMPLES // SAMPLES_PER_CLASS]).numpy()]
    return subsample(context.dataset, rows, TRIAL_SAMPLES, seed)


def _held_out_error(features: Tensor, labels: Tensor, groups: Tensor) -> tuple[float, float]:
    """Of kernel ridge regression, leaving out each group in turn: the squared error as a share
    of guessing's, and the share of mistakes.
    """
    points, targets = F.normalize(features.double()), F.one_hot(labels).double()
    targets -= (prior := targets.mean(0))
    kernel = (SHARPNESS * (points @ points.T - 1)).exp()
    inverse = torch.linalg.inv(kernel + RIDGE * torch.eye(len(kernel)))
    residuals = torch.linalg.solve(inverse * (groups == groups[:, None]), inverse @ targets)
    is_wrong = (prior + targets - residuals).argmax(1) != labels
    error = residuals.square().sum() / targets.square().sum()
    return error.item(), is_wrong.double().mean().item()


@torch.no_grad()
def _error_with(
    context: FitContext, settings: Settings, split: Split, rows: Rows
) -> tuple[float, float]:
    plan = complete_encoder_settings(context.dataset, settings, split.train, context.runtime)
    loaders = replace(context, rows=rows, latest={}).loaders(plan, rows)
    views = [as_vectors(x.features(x.load(rows))) for x in loaders if x.view.pretrained_passes]
    groups = torch.from_numpy(group_codes(context.dataset)[rows])
    return _held_out_error(torch.cat(views, 1).cpu(), context.targets[rows], groups)


def harmless_shortcuts(context: FitContext, settings: Settings, split: Split) -> Overrides:
    """Each is tried with the other settings at their cheapest. The features of a trial are
    cached, so those that the training needs too cost nothing.
    """
    shortcuts = encoder_shortcuts(context.dataset, settings, split.train, context.runtime)
    if not shortcuts:
        return {}
    rows, taken = _trial_rows(context, split.train, settings.seed), dict[str, object]()
    cheapest = settings.updated({x.setting: x.cheap for x in reversed(shortcuts)})
    tried = cache(lambda trial: _error_with(context, cheapest.updated(dict(trial)), split, rows))

    def error_at(setting: str, value: int) -> tuple[float, float]:
        is_cheapest = cheapest.updated({setting: value}) == cheapest
        return tried(() if is_cheapest else ((setting, value),))

    for title, setting, cheap, rival in shortcuts:
        if setting in taken:
            continue
        error, mistakes = error_at(setting, cheap)
        # A trial in which little was learned has shown nothing.
        if error < MAX_ERROR and (
            mistakes <= ALLOWED_MISTAKES or error - error_at(setting, rival)[0] <= ALLOWED_RISE
        ):
            taken[setting] = cheap
        outcome = "no loss, so that is used" if setting in taken else "a possible loss"
        context.progress.status(f"A trial on {len(rows)} training samples of {title}: {outcome}.")
    return taken
