"""Predictions as tables, a chunk at a time, for the command and for Python alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from viewfuse.data import Dataset, Rows
from viewfuse.errors import InputError, format_list, warn
from viewfuse.inference import Calibration, contributions, feature_chunks, logits_alone
from viewfuse.inference.calibration import groups_needed
from viewfuse.inference.familiarity import Finding
from viewfuse.inference.predict import in_pieces_if_needed
from viewfuse.progress import Progress
from viewfuse.runs.limits import present_views
from viewfuse.views import ViewLoader, in_chunks

if TYPE_CHECKING:
    from viewfuse.runs.run import Run

NO_VIEW = Finding("every view is missing", [])
OLD_RUN = "was trained by an earlier release, or has lost its limits.safetensors"


@dataclass(frozen=True)
class Wanted:
    """What a table of predictions has beyond the label, its confidence and `unfamiliar`."""

    probabilities: bool = False
    contributions: bool = False
    coverage: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None

    def __post_init__(self) -> None:
        for name in ("coverage", "sensitivity", "specificity"):
            if (share := getattr(self, name)) is not None and not (
                isinstance(share, Real) and 0 < float(share) < 1
            ):
                raise InputError(f"give --{name} as a share between 0 and 1, such as 0.95")
        if self.sensitivity and self.specificity:
            raise InputError("give either --sensitivity or --specificity, as one fixes the other")


def _calibration(run: Run, share: float, label: int | None = None) -> Calibration:
    """The run's, if it has rows enough to promise that `share`, of all classes or of one."""
    if run.limits is None:
        raise InputError(f"this run {OLD_RUN}, so it can promise no rate. Train it again.")
    calibration = run.limits.calibration
    count = calibration.group_count(label) if calibration else 0
    if calibration is None or count < groups_needed(share):
        is_grouped = calibration and calibration.group_count(None) < len(calibration.labels)
        units = "groups" if is_grouped else "samples"
        of_class = "" if label is None else f" of {run.classifier.classes[label]}"
        most = 100 * count // (count + 1) / 100
        fix = f"Ask for at most {most}, or train" if count else "Train"
        raise InputError(
            f"a promise of {share} needs {groups_needed(share)} held-out {units}{of_class}, and "
            f"this run has {count}. {fix} on more {units}."
        )
    return calibration


class _Threshold:
    """Labels two classes so that a share of one of them is caught."""

    def __init__(self, run: Run, wanted: Wanted, progress: Progress) -> None:
        classes = run.classifier.classes
        if (positive := run.positive_number) is None:
            raise InputError(
                f"a threshold needs two classes, and this run has {len(classes)}; use --coverage"
            )
        self.caught = positive if wanted.sensitivity else 1 - positive
        self.share = wanted.sensitivity or wanted.specificity or 0
        self.calibration = _calibration(run, self.share, self.caught)
        least, other_share = self.calibration.threshold(self.caught, self.share)
        names = ["sensitivity", "specificity"][:: 1 if wanted.sensitivity else -1]
        progress.status(
            f"For a {names[0]} of {100 * self.share:g}%, a sample with every view is labelled "
            f"{classes[positive]} from a probability of "
            f"{least if wanted.sensitivity else 1 - least:.3g}. On held-out samples, the "
            f"{names[1]} is then {other_share:.1%}."
        )

    def labels(self, logits: Tensor, alone: Tensor, present: Tensor) -> Tensor:
        is_caught = self.calibration.catches(logits, alone, present, self.caught, self.share)
        return torch.where(is_caught, self.caught, 1 - self.caught)


def _findings(
    run: Run, loaders: Sequence[ViewLoader], rows: Rows, features: list[Tensor]
) -> list[list[Finding]]:
    """For each sample, what is unfamiliar about it."""
    known = run.limits.familiarity if run.limits else {}
    by_view = [view.check(loaders[n], rows, features[n]) for n, view in known.items()]
    has_none = (~present_views(loaders, rows).any(1)).tolist()
    by_view.append([NO_VIEW if is_empty else None for is_empty in has_none])
    return [[finding for finding in own if finding] for own in zip(*by_view, strict=True)]


def _in_words(findings: list[Finding]) -> str:
    return "; ".join(x.view + (f" ({', '.join(x.columns)})" if x.columns else "") for x in findings)


def _note_unfamiliar(odd: list[list[Finding]], total: int) -> None:
    if not odd:
        return
    findings, parts = [finding for own in odd for finding in own], []
    for view, count in Counter(finding.view for finding in findings).most_common():
        columns = Counter(name for x in findings if x.view == view for name in x.columns)
        commonest = format_list([name for name, _ in columns.most_common(3)])
        where = view if view == NO_VIEW.view else f"the view {view} looks off"
        parts.append(f"in {count:,}, {where}" + (f", mostly {commonest}" if columns else ""))
    warn(
        f"{len(odd):,} of {total:,} samples are unlike the training data, and are marked as "
        f"unfamiliar: {'; '.join(parts[:5])}. Do not rely on their labels. About 1 in 100 ordinary "
        "samples is marked too."
    )


def prediction_tables(
    run: Run, dataset: Dataset, wanted: Wanted, progress: Progress
) -> Iterator[pd.DataFrame]:
    """Indexed by id. Where some sample lacks a view, a last column says which each one lacks."""
    model, runtime = run.classifier, run.runtime
    classes, ids, loaders = run.classes, dataset.names, model.loaders(dataset)
    sets = _calibration(run, wanted.coverage) if wanted.coverage else None
    has_threshold = wanted.sensitivity or wanted.specificity
    threshold = _Threshold(run, wanted, progress) if has_threshold else None
    is_complete, odd = all(loader.data.present.all() for loader in loaders), list[list[Finding]]()
    if run.limits is None:
        warn(f"This run {OLD_RUN}, so it cannot mark unfamiliar samples. Train it again for that.")

    @torch.no_grad()
    def columns_of(rows: Rows, features: list[Tensor]) -> dict[str, Any]:
        output, present = model.classify(features), present_views(loaders, rows)
        logits = output.logits.cpu()
        probabilities, labels = logits.softmax(1), logits.argmax(1)
        alone = logits_alone(model, features, output).cpu() if sets or threshold else logits
        labels = threshold.labels(logits, alone, present) if threshold else labels
        confidence = probabilities.gather(1, labels[:, None])[:, 0].numpy()
        columns: dict[str, Any] = {"label": classes[labels.numpy()], "confidence": confidence}
        if wanted.probabilities:
            columns |= {f"p_{c}": x for c, x in zip(classes, probabilities.T.numpy(), strict=True)}
        if wanted.contributions:
            shares = contributions(model, features, output.logits).cpu().T.numpy()
            columns |= {f"share_{view}": x for view, x in zip(run.views, shares, strict=True)}
        if sets and wanted.coverage:
            flags = sets.label_sets(logits, alone, present, wanted.coverage)
            order = logits.argsort(1, descending=True)
            pairs = zip(classes[order.numpy()], flags.gather(1, order).numpy(), strict=True)
            columns["label_set"] = [tuple(names[is_in].tolist()) for names, is_in in pairs]
            columns["set_size"] = flags.sum(1).numpy()
        findings = _findings(run, loaders, rows, features)
        odd.extend(filter(None, findings))
        columns["unfamiliar"] = [bool(own) or (False if run.limits else None) for own in findings]
        columns["unfamiliar_in"] = list(map(_in_words, findings))
        if not is_complete:
            lacking = (np.array(run.views)[~has] for has in present.numpy())
            columns["missing_views"] = list(map(" ".join, lacking))
        return columns

    chunks = in_chunks(np.arange(len(dataset)), model.views, large=not runtime.on_cpu)
    with progress.task("Predicting", len(dataset)) as advance:
        for rows, features in feature_chunks(model, loaders, chunks, runtime):
            for part, columns in in_pieces_if_needed(columns_of, rows, features):
                yield pd.DataFrame(columns, pd.Index(ids[part], name="id"))
            advance(len(rows))
    _note_unfamiliar(odd, len(dataset))
