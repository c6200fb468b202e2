"""How a training job is tested: on one held-out split, or by cross-validation."""

import numpy as np

from viewfuse.data import Dataset, Split, group_codes, make_folds, make_split
from viewfuse.learners import Encoders, learner_for
from viewfuse.learners.network.architectures import architecture_for
from viewfuse.learners.network.plan import trains_encoders
from viewfuse.runtime import Runtime
from viewfuse.settings import DataSettings, Settings
from viewfuse.views import complete_encoder_settings, fit_views, needs_encoder_trials

FOLDS = 5
# A test with fewer than any of these says little.
ENOUGH_SAMPLES, ENOUGH_RARE_SAMPLES, ENOUGH_GROUPS = 100, 20, 10
QUICK_SAMPLES, QUICK_NUMBERS = 2000, 4_000_000  # up to these, a fit takes a second or two


def _says_little(dataset: Dataset, split: Split) -> bool:
    sizes = np.bincount(dataset.targets(dataset.classes)[split.test], minlength=1)
    return bool(
        sizes.sum() < ENOUGH_SAMPLES
        or sizes.sum() - sizes.max() < ENOUGH_RARE_SAMPLES
        or len(set(group_codes(dataset)[split.test])) < ENOUGH_GROUPS
    )


def _can_fit_quickly(dataset: Dataset, settings: Settings, split: Split, runtime: Runtime) -> bool:
    """A frozen encoder's features serve every fold, unless each fold needs trials of its own."""
    is_stack = learner_for(settings).name == "stack" and "network" not in settings.stack.kinds
    if not is_stack or settings.budget or len(split.development) > QUICK_SAMPLES:
        return False
    if needs_encoder_trials(dataset, settings, split.train, runtime):
        return False
    backbone = architecture_for(settings.model.name).backbone
    plan = complete_encoder_settings(dataset, settings, split.train, runtime, backbone)
    views = fit_views(dataset, split.train, plan)
    numbers = len(dataset) * sum(view.sample_cost for view in views if not view.encoder_passes)
    return numbers <= QUICK_NUMBERS and not trains_encoders(views)


def _suits_folds(dataset: Dataset, settings: Settings, split: Split, runtime: Runtime) -> bool:
    """Whether to cross-validate unasked. A split that the user chose in any way is kept."""
    data, rows = settings.data, np.concatenate(split)
    is_open = data.test_share == DataSettings().test_share and not data.max_samples
    return (
        is_open
        and (dataset.splits is None or set(dataset.splits[rows]) == {"train"})
        and len(set(group_codes(dataset)[rows])) >= FOLDS
        and _says_little(dataset, split)
        and _can_fit_quickly(dataset, settings, split, runtime)
    )


def choose_splits(
    dataset: Dataset, settings: Settings, runtime: Runtime, encoders: Encoders
) -> tuple[Split, list[Split]]:
    """The split of the model to keep, and any folds. With folds, that model learns from all."""
    count = settings.folds
    if not count:
        split = make_split(dataset, settings.data, settings.seed)
        if count == 0 or encoders or not _suits_folds(dataset, settings, split, runtime):
            return split, []
    folds = make_folds(dataset, count or FOLDS, settings.data, settings.seed)
    train, validation, test = folds[0]
    return Split(np.union1d(train, test), validation, test[:0]), folds
