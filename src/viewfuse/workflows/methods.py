"""A paragraph on what was done, for the methods section of a paper."""

import platform
from importlib.metadata import version

from viewfuse import __version__
from viewfuse.data import Dataset
from viewfuse.errors import format_list
from viewfuse.learners import Fitted, learner_for
from viewfuse.runs import Run
from viewfuse.settings import Settings
from viewfuse.views import View

LISTED = 12
EXPERTS = {
    "kernel": "kernel ridge regression",
    "linear": "ridge regression on screened features",
    "trees": "gradient-boosted trees",
    "network": "a neural network",
}
REGULARIZERS = {"corrreg": "CorrReg", "minmax": "Min-Max", "cca": "CCA", "l2": "L2"}


def _and(items: list[str]) -> str:
    if len(items) > LISTED:
        return format_list(items, LISTED)
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _view(view: View, settings: Settings) -> str:
    count, encoder = view.column_count, view.describe_encoder(settings)
    holds = f"{count:,} column{'s' if count > 1 else ''}" if count else view.description
    return f"{view.name} ({holds}{'; ' + encoder if encoder else ''})"


def _data(dataset: Dataset, fitted: Fitted) -> str:
    views, classes = fitted.classifier.views, dataset.classes
    targets = dataset.targets(classes)
    sizes = [int((targets == number).sum()) for number in range(len(classes))]
    listed = _and([f"{size:,} of class {name}" for name, size in zip(classes, sizes, strict=True)])
    if len(classes) > LISTED:
        listed = f"{min(sizes):,} to {max(sizes):,} each"
    if len(classes) > LISTED and min(sizes) == max(sizes):
        listed = f"{sizes[0]:,} each"
    described = _and([_view(view, fitted.settings) for view in views])
    seen_in = "one view" if len(views) == 1 else f"{len(views)} views"
    return (
        f"The data comprised {sum(sizes):,} labelled samples in {len(classes)} classes ({listed}), "
        f"with {seen_in}: {described}."
    )


def _left_out(dataset: Dataset, settings: Settings) -> str:
    by_reason: dict[str, dict[str, None]] = {}
    for table in dataset.tables.values():
        for title, column in table.columns.items():
            if column.role in ("unused", "id", "group") and title:
                roles = {"id": "it names the samples", "group": "it groups the samples"}
                by_reason.setdefault(roles.get(column.role, column.reason), {})[title] = None
    parts = [f"{_and(list(titles))} ({reason})" for reason, titles in by_reason.items()]
    if settings.data.ignore and not any("data.ignore" in reason for reason in by_reason):
        parts.append(f"{_and(settings.data.ignore)} (data.ignore lists it)")
    text = f"Not used as features: {'; '.join(parts)}." if parts else ""
    text += " Any other views were left out (data.only)." if settings.data.only else ""
    unlabelled = int((dataset.targets(dataset.classes) < 0).sum())
    return text + (f" {unlabelled:,} samples without a label were left out." if unlabelled else "")


def _split(dataset: Dataset, run: Run, settings: Settings, folds: int) -> str:
    sizes = run.metrics["samples"]
    learned = sizes["train"] + sizes["validation"]
    if folds:
        text = (
            f"Performance was estimated by stratified {folds}-fold cross-validation over "
            f"{learned:,} samples, with the folds' predictions pooled; the final model was then "
            "fitted on all of them."
        )
        text += " The samples set aside as a test were not used." if len(dataset.test_rows) else ""
    elif not sizes["test"]:
        text = f"The model was fitted on {learned:,} samples, and none was held out for testing."
    else:
        how = "The data's own split" if len(dataset.test_rows) else "A stratified random split"
        how = f"A split by {settings.data.split_by}" if settings.data.split_by else how
        text = f"{how} gave {learned:,} samples for training and {sizes['test']:,} for testing."
    if dataset.groups is not None:
        what = "periods of time, taken as groups," if dataset.groups_are_periods else "groups"
        text += f" Each of {len(set(dataset.groups) - {''}):,} {what} was kept on one side."
    if limit := settings.data.max_samples:
        text += f" Each part was cut to at most {limit:,} samples, at random within each class."
    return text + " Preprocessing, model selection and calibration used training samples only."


def _model(fitted: Fitted) -> str:
    settings = fitted.settings
    used = [REGULARIZERS[name] for name in settings.regularizers or {}]
    regularized = f", regularized with {_and(used)}" if used else ""
    if fitted.experts:
        shares = [block["shares"] for block in fitted.experts]
        experts = [EXPERTS[kind] for kind in shares[0]]
        fitted_on = " fitted on each view and on all together, and" if len(shares) > 1 else ""
        return (
            f"The classifier was a stack of {_and(experts)}{regularized},{fitted_on} combined by "
            "log loss on held-out training samples."
        )
    name = learner_for(settings).describe(settings)
    return (
        f"The classifier was {name}{regularized}, trained with {settings.train.optimizer.upper()} "
        f"in batches of {settings.train.batch_size}, and calibrated by temperature scaling."
    ).replace("ADAMW", "AdamW")


def methods_paragraph(dataset: Dataset, fitted: Fitted, run: Run, folds: int) -> str:
    settings = fitted.settings
    parts = [_data(dataset, fitted), _left_out(dataset, settings)]
    parts += [_split(dataset, run, settings, folds), _model(fitted)]
    if test := run.metrics["test"]:
        parts.append(
            f"The positive class was {test['positive']}."
            if test["positive"]
            else "AUC, F1, sensitivity and specificity are means over the classes."
        )
        parts.append(
            "The baseline was an untuned L2 logistic regression on the same features. The 95% "
            "intervals are Wilson intervals at the effective sample size, with DeLong's variance "
            "for the AUC, and paired t intervals for differences"
            + (", all clustered by group." if dataset.groups is not None else ".")
        )
    parts.append(
        f"The analysis used viewfuse {__version__} with seed {settings.seed}, Python "
        f"{platform.python_version()}, PyTorch {version('torch')} and scikit-learn "
        f"{version('scikit-learn')}."
    )
    return " ".join(filter(None, map(str.strip, parts)))
