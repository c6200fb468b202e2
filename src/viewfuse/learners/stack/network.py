"""The fusion network as one more expert."""

from typing import NamedTuple

import numpy as np

from viewfuse.learners.base import Stage
from viewfuse.learners.context import FitContext
from viewfuse.learners.network import tuning
from viewfuse.learners.network.trainer import History, Trainer
from viewfuse.learners.stack.task import Task
from viewfuse.settings import Settings
from viewfuse.views import ViewLoader


class Trained(NamedTuple):
    trainer: Trainer
    history: History


def train_networks(
    context: FitContext, plan: Settings, loaders: list[ViewLoader], task: Task, stage: Stage
) -> list[Trained]:
    """A network for each fold, and last the final one. The folds' trainings are short, unless the
    only one also serves as the final network.
    """

    def train(plan: Settings, fold: int, stage: Stage) -> Trained:
        is_held_out = np.asarray(task.folds == fold)
        trainer = Trainer(context, plan, task.rows[~is_held_out], loaders)
        return Trained(trainer, trainer.run(stage, task.rows[is_held_out]))

    if task.fold_count == 1 and not plan.train.refit:
        return [train(plan, 0, stage)] * 2
    short, folds = plan.updated({"train.steps": tuning.trial_steps(plan, len(task))}), []
    for fold in range(task.fold_count):
        title = f"Trial {fold + 1} of {task.fold_count}"
        folds.append(train(short, fold, Stage(f"{stage.key}-fold{fold}", title)))
    return [*folds, train(plan, task.fold_count, stage)]
