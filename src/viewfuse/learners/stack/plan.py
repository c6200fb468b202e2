"""Choose the stack's experts, by the kinds of view, the number of rows and the time allowed."""

import time

import torch

from viewfuse.data import Split
from viewfuse.learners.base import Budget
from viewfuse.learners.context import FitContext
from viewfuse.learners.network import tuning
from viewfuse.learners.network.architectures import architecture_for
from viewfuse.learners.network.budget import plan_within
from viewfuse.learners.network.plan import complete_settings, trains_encoders
from viewfuse.learners.stack import trees
from viewfuse.learners.stack.held_out import fold_count
from viewfuse.learners.stack.kernel import MAX_EXACT_ROWS
from viewfuse.settings import Settings
from viewfuse.views import View, complete_encoder_settings, fit_views

KERNEL_TIME_SHARE, TREE_TIME_SHARE = 0.2, 0.4  # of a budget
MIN_NETWORK_SECONDS = 15
USUAL_ROUNDS, SECONDS_PER_TREE, SECONDS_PER_CELL = 100, 2e-3, 1e-8
MIN_KERNEL_ROWS = 500
MIN_STEP_SHARE = 0.5  # of the usual steps; a network that is cut shorter adds nothing


def complete_stack(context: FitContext, settings: Settings, split: Split) -> Settings:
    """The network joins where it alone can read a view, and where there are many rows."""
    settings = settings.updated({"model.learner": "stack"})
    backbone = architecture_for(settings.model.name).backbone
    settings = complete_encoder_settings(
        context.dataset, settings, split.train, context.runtime, backbone, context.encoders
    )
    views = fit_views(context.dataset, split.train, settings)
    if trains_encoders(views) and (len(views) == 1 or not len(split.validation)):
        network_alone = settings.updated({"model.learner": "fusion"})  # nothing to combine
        return complete_settings(context, network_alone, split)
    if (experts := settings.stack.experts) is None:
        experts = ["kernel", "linear"]
        if any(view.suits_trees for view in views):
            experts.append("trees")
        if len(split.development) > MAX_EXACT_ROWS:
            experts.append("network")
    if trains_encoders(views) and "network" not in experts:
        experts = [*experts, "network"]
    settings = settings.updated({"stack.experts": experts})
    if "network" not in experts:
        return settings
    regularizers = {"regularizers": tuning.untuned_regularizers(settings), "model.view_heads": True}
    return complete_settings(context, settings.updated(regularizers), split)


def _kernel_rows_within(seconds: float, blocks: int) -> int:
    """From the time of a solve for 1,000 rows, which grows with the cube of their number."""
    matrix = torch.eye(1000)
    for _ in range(2):  # the first call is slow
        began = time.monotonic()
        torch.linalg.cholesky(matrix)
    solves = seconds / blocks / (time.monotonic() - began)
    exact_rows = 1000 * (max(solves, 0) / 8) ** (1 / 3)  # the folds take about eight solves
    # On landmarks, a row costs about a twentieth of that solve.
    return int(max(exact_rows if exact_rows < MAX_EXACT_ROWS else 20 * solves, MIN_KERNEL_ROWS))


def _tree_seconds(context: FitContext, views: list[View], split: Split) -> float:
    """A rough guess, for one fit on a laptop."""
    classes = context.dataset.classes
    columns = min(sum(view.column_count or 1 for view in views), trees.column_limit(len(classes)))
    cells = min(len(split.development) * columns, trees.MAX_CELLS)
    count = min(USUAL_ROUNDS * (len(classes) if len(classes) > 2 else 1), trees.MAX_TREES)
    return count * (SECONDS_PER_TREE + SECONDS_PER_CELL * cells)


def stack_within(
    context: FitContext, settings: Settings, split: Split, minutes: float, budget: Budget
) -> Settings:
    """Spare time adds the network. Too little cuts its steps, the trees and the kernels' rows."""
    plan, runtime = complete_stack(context, settings, split), context.runtime
    if plan.model.learner != "stack":
        return plan_within(
            context, settings.updated({"model.learner": "fusion"}), split, minutes, budget
        )
    views = fit_views(context.dataset, split.train, plan)
    experts, is_needed = plan.stack.kinds, trains_encoders(views)
    fits = budget.trainings or 1 + (settings.folds or 0)
    trials = 1 if is_needed else fold_count(len(split.development))
    seconds = budget.seconds_left(minutes, runtime) / fits
    if (1 + trials) * _tree_seconds(context, views, split) > TREE_TIME_SHARE * seconds:
        experts = [kind for kind in experts if kind != "trees"]
    without_network = settings.stack.experts or [kind for kind in experts if kind != "network"]
    timed = plan.updated({"stack.experts": without_network})
    # Timing the network, or a frozen encoder, takes a few seconds itself.
    if seconds > MIN_NETWORK_SECONDS or any(view.encoder_passes for view in views):
        with_network = settings.updated({"stack.experts": [*without_network, "network"]})
        trainings = fits * (1 + tuning.TRIAL_SHARE * trials) / (1 - KERNEL_TIME_SHARE)
        usual = complete_stack(context, with_network, split)
        timed = plan_within(
            context, with_network, split, minutes, budget._replace(trainings=trainings)
        )
        is_cut_short = (timed.train.steps or 0) < MIN_STEP_SHARE * (usual.train.steps or 0)
        if settings.stack.experts is not None or (is_cut_short and not is_needed):
            timed = timed.updated({"stack.experts": without_network})
    seconds = KERNEL_TIME_SHARE * budget.seconds_left(minutes, runtime) / fits
    rows = min(runtime.gather(_kernel_rows_within(seconds, len(views) + 1)))
    timed = timed.updated({"stack.kernel_rows": min(rows, settings.stack.kernel_rows)})
    return complete_stack(context, timed, split)
