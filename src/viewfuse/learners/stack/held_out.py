"""Choose the rows to hold out, and collect the experts' answers on them."""

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Split, fold_numbers
from viewfuse.inference import HeldOutLogits, tested_views
from viewfuse.learners.context import FitContext
from viewfuse.learners.corruption import corrupt_views
from viewfuse.learners.stack.combine import HeldOut
from viewfuse.learners.stack.kernel import MAX_EXACT_ROWS
from viewfuse.learners.stack.task import NEVER_HELD_OUT, Task
from viewfuse.models.stack.combiner import Combiner
from viewfuse.models.stack.panel import Answers, Panel
from viewfuse.settings import Settings, TrainSettings
from viewfuse.views import ViewLoader, in_chunks

FOLDS, SMALL_DATA_FOLDS = 5, 10
ENOUGH_HELD_OUT = 1000  # rows; each further fold costs a fit
MAX_HELD_OUT = 5000
SHARPENING_ROWS, MAX_SHARPENING = 64, 1.25
CORRUPTED_ROWS, MAX_REPEATS = 1500, 4


def fold_count(rows: int) -> int:
    """How many folds are held out in turn. For large data, that is only some of the five."""
    if rows <= ENOUGH_HELD_OUT:
        return SMALL_DATA_FOLDS  # so that each fold's experts are nearly as good as the final ones
    return max(round(FOLDS * ENOUGH_HELD_OUT / rows), 1)


def make_task(context: FitContext, plan: Settings, split: Split, one_fold: bool) -> Task:
    """With `one_fold`, or many rows, the validation rows are the only fold."""
    rows = split.development
    if (one_fold or len(rows) > MAX_EXACT_ROWS) and len(split.validation):
        folds = np.where(np.isin(rows, split.validation), 0, NEVER_HELD_OUT)
    else:
        count = fold_count(len(rows))
        folds = fold_numbers(context.dataset, rows, max(count, FOLDS), plan.seed, keep_classes=True)
        folds[folds >= count] = NEVER_HELD_OUT
        used = np.unique(folds[folds >= 0])
        folds = np.where(folds >= 0, np.searchsorted(used, folds), NEVER_HELD_OUT)
    labels, weights = context.targets[rows], context.sample_weights(plan, rows)[rows]
    totals = torch.bincount(labels, weights, len(context.dataset.classes)).float()
    prior = totals.clamp_min(1e-6 * totals.sum()) / totals.sum()
    return Task(rows, labels, weights, torch.from_numpy(folds), int(folds.max()) + 1, prior)


def _corruption_rates(views: int) -> TrainSettings:
    """About one view of each sample is hit."""
    share = max(1 / views, 0.05) * min(views / (views - 1), 1.8) * 0.9
    return TrainSettings(view_dropout=0.3 * share, damage=0.7 * share)


def _joined(parts: list[tuple[Answers, Tensor]], task: Task) -> HeldOut:
    answers, places = zip(*parts, strict=True)
    return HeldOut(
        Answers(*map(torch.cat, zip(*answers, strict=True))), task.take(torch.cat(places))
    )


def held_out_answers(
    panels: list[Panel], loaders: list[ViewLoader], task: Task
) -> tuple[HeldOut, HeldOut | None]:
    """Each fold's panel on that fold's rows: as they are, and with views dropped or corrupted."""
    task = task.take(task.folds >= 0).sample(MAX_HELD_OUT)
    views, noise_scales = [x.view for x in loaders], [x.view.noise_scale for x in loaders]
    repeats = min(-(-CORRUPTED_ROWS // len(task)), MAX_REPEATS) if len(views) > 1 else 0
    clean, corrupted = [], []

    def ask(panel: Panel, features: list[Tensor]) -> Answers:
        return Answers(*(part.cpu() for part in panel(features)))

    for fold, panel in enumerate(panels):
        # Shuffled, since a swapped view is taken from the sample before.
        places = np.flatnonzero(task.folds.numpy() == fold)
        for chunk in in_chunks(places[torch.randperm(len(places)).numpy()], views, large=False):
            features = [loader.features(loader.load(task.rows[chunk])) for loader in loaders]
            clean.append((ask(panel, features), torch.from_numpy(chunk)))
            if repeats:
                repeated = [torch.cat([x] * repeats) for x in features]
                present = np.stack([x.flatten(1).any(1).cpu().numpy() for x in repeated])
                hit, _ = corrupt_views(
                    repeated, present, noise_scales, _corruption_rates(len(views))
                )
                corrupted.append((ask(panel, hit), torch.from_numpy(chunk).repeat(repeats)))
    return _joined(clean, task), _joined(corrupted, task) if corrupted else None


def sharpening(fold: Panel, final: Panel, loaders: list[ViewLoader], task: Task) -> Tensor:
    """(blocks, kinds, 1): how much larger the final experts' scores are than a fold's. Ridge
    regression shrinks less on more rows. Shuffling each column gives rows that neither has seen.
    """
    views, rows = [x.view for x in loaders], task.rows[torch.randperm(len(task)).numpy()]
    rows = in_chunks(rows[:SHARPENING_ROWS], views, large=False)[0]
    features = [loader.features(loader.load(rows)) for loader in loaders]
    shuffled = [x.gather(0, torch.rand(x.shape).argsort(0).to(x.device)) for x in features]
    before, after = (panel(shuffled).scores.cpu().var(0).sum(2) + 1e-12 for panel in (fold, final))
    return (after / before).sqrt().nan_to_num(1).clamp(1, MAX_SHARPENING)[..., None]


def held_out_logits(
    combiner: Combiner, clean: HeldOut, task: Task, sharpness: Tensor | float
) -> HeldOutLogits:
    """As the final stack would give them. Where sampling favoured rare classes, that is undone."""
    rows = clean.task.rows
    inflation = clean.task.weights / task.weights[np.searchsorted(task.rows, rows)]
    is_kept = torch.rand(len(rows)) < inflation / inflation.max()
    answers = Answers(*(part[is_kept] for part in clean.answers))
    answers = answers._replace(scores=answers.scores * sharpness)
    alone = combiner.alone(answers)[:, tested_views(combiner.views)]
    return HeldOutLogits(rows[is_kept.numpy()], combiner(answers), alone)
