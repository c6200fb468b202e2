"""Pool the findings of a test, or of all folds, into a run's metrics and tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from viewfuse.data import group_codes, subject_codes
from viewfuse.evaluation import confident_mistakes, score
from viewfuse.evaluation.examples import doubtful_labels
from viewfuse.evaluation.importance import rank_features
from viewfuse.evaluation.intervals import paired_gain, share_interval
from viewfuse.evaluation.robustness import Corruptions, Removals, robustness
from viewfuse.evaluation.view_effects import Outcomes, Samples, view_effects
from viewfuse.inference import tested_views
from viewfuse.learners import FitContext, Fitted
from viewfuse.workflows.testing import HEAT_MAPS, Findings, Predicted

SHOWN_MISTAKES = 8


def _joined(parts: Sequence[Sequence[Any]]) -> list[Any]:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


class Assessment:
    """`fitted` is the model to keep, and `findings` has an entry for each model that was tested."""

    def __init__(
        self, context: FitContext, fitted: Fitted, findings: list[Findings], positive: int | None
    ) -> None:
        self.context, self.dataset, self.classes = context, context.dataset, context.dataset.classes
        self.fitted, self.findings, self.positive = fitted, findings, positive
        self.predicted = Predicted(*_joined([x.predicted for x in findings]))
        self.rows, self.logits = self.predicted.rows, torch.from_numpy(self.predicted.logits)
        self.targets, self.all_groups = context.targets[self.rows], group_codes(self.dataset)
        self.groups = self.all_groups[self.rows]
        self.correct = (self.logits.argmax(1) == self.targets).numpy()
        views = fitted.classifier.views
        self.view_names = [views[number].name for number in tested_views(len(views))]

    def _score(self, logits: Any) -> dict[str, Any]:
        return score(
            torch.as_tensor(logits), self.targets, self.classes, self.groups, self.positive
        )

    def _rival(self, predicted: Any) -> dict[str, Any]:
        correct = predicted == self.targets.numpy()
        lead = paired_gain(self.correct, correct, self.groups)
        own = {"accuracy": float(correct.mean()), "interval": share_interval(correct, self.groups)}
        return own | {"model_gain": lead["gain"], "model_gain_interval": lead["interval"]}

    def _baselines(self) -> dict[str, Any]:
        commonest = int(self.targets.bincount().argmax())  # the no-information rate
        logistic = self.predicted.logistic_logits
        baselines = {
            "majority": {"label": self.classes[commonest], **self._rival(commonest)},
            "logistic_regression": self._rival(logistic.argmax(1)),
        }
        baselines["logistic_regression"]["auc"] = self._score(logistic)["auc"]
        if len(self.view_names) > 1:
            # Chosen on the test itself, which can only favour this rival.
            best = int(self.predicted.alone_correct.mean(0).argmax())
            rival = self._rival(self.predicted.alone_predicted[:, best])
            baselines["best_view"] = {"view": self.view_names[best], **rival}
        columns = [x.best_column for x in self.findings if x.best_column]
        if len(columns) == len(self.findings):
            chosen = {(x.view, x.column) for x in columns}
            view, column = chosen.pop() if len(chosen) == 1 else (None, None)  # the folds differ
            rival = self._rival(np.concatenate([x.predicted for x in columns]))
            baselines["best_column"] = {"view": view, "column": column, **rival}
        return baselines

    def metrics(self) -> dict[str, Any]:
        removals = Removals(*_joined([x.removals for x in self.findings]))
        corruptions = Corruptions(*_joined([x.corruptions for x in self.findings]))
        predicted, names, effects = self.predicted, self.view_names, {}
        alone = Outcomes(predicted.alone_correct, predicted.alone_brier)
        if len(names) > 1:
            weights = self.context.sample_weights(self.fitted.settings, self.fitted.rows).numpy()
            samples = Samples(self.context.targets.numpy(), self.all_groups, weights)
            without = Outcomes(removals.correct, removals.brier)
            effects = view_effects(names, samples, self.rows, alone, removals.rows, without)
        answers = predicted.alone_predicted
        robust = robustness(self.fitted.classifier.views, removals, corruptions) | {
            "alone": dict(zip(names, alone.correct.mean(0).tolist(), strict=True)),
            "contribution": {name: effects[name]["credit"] if effects else 1.0 for name in names},
            "agreement": [(answers == own[:, None]).mean(0).tolist() for own in answers.T],
        }
        test = self._score(self.logits)
        return {
            "test": test,
            "baselines": self._baselines(),
            "views": effects,
            "robustness": robust,
        }

    @cached_property
    def _is_doubtful(self) -> Any:
        return doubtful_labels(self.logits, self.targets).numpy()

    def predictions(self) -> pd.DataFrame:
        """The table of `predictions.csv`, in the data's order."""
        probabilities, classes = self.logits.double().softmax(1).numpy(), np.array(self.classes)
        table = {
            "id": self.dataset.names[self.rows],
            "truth": classes[self.targets.numpy()],
            "predicted": classes[probabilities.argmax(1)],
            **{f"p_{name}": x for name, x in zip(self.classes, probabilities.T, strict=True)},
            "doubtful_label": self._is_doubtful,
        }
        if len(self.findings) > 1:
            sizes = [len(x.predicted.rows) for x in self.findings]
            table["fold"] = np.repeat(np.arange(len(sizes)) + 1, sizes)
        if self.dataset.groups is not None:
            table["group"] = self.dataset.groups[self.rows]
        return pd.DataFrame(table).iloc[np.argsort(self.rows)].set_index("id")

    def importance(self) -> pd.DataFrame:
        by_model, loaders = [x.attributions for x in self.findings], self.fitted.loaders
        # A patient's samples of one class are one observation of a direction.
        subjects = subject_codes(self.dataset)[self.rows]
        rows = self.rows[~pd.MultiIndex.from_arrays([subjects, self.targets.numpy()]).duplicated()]
        return rank_features(by_model, loaders, rows, self.context.targets, self.classes)

    def examples(self) -> dict[str, Any]:
        """Doubtful labels are looked for among held-out training rows too."""
        rows, logits, is_doubtful = self.rows, self.logits, self._is_doubtful
        if len(self.findings) == 1 and (held_out := self.fitted.held_out):
            more = doubtful_labels(held_out.logits, self.context.targets[held_out.rows]).numpy()
            rows, is_doubtful = np.r_[rows, held_out.rows], np.r_[is_doubtful, more]
            logits = torch.cat([logits, held_out.logits])

        def worst(chosen: Any) -> list[dict[str, Any]]:
            parts = self.dataset, self.fitted.loaders, rows[chosen], logits[chosen]
            return confident_mistakes(*parts, SHOWN_MISTAKES)

        maps = [example for x in self.findings for example in x.heat_maps]
        right = [example for example in maps if example["label"] == example["answer"]]
        wrong = [example for example in maps if example["label"] != example["answer"]]
        return {
            "doubtful": worst(is_doubtful),
            "doubtful_count": int(is_doubtful.sum()),
            "checked_count": len(rows),
            "mistakes": worst(np.flatnonzero(~self._is_doubtful)),
            "heat_maps": right[:HEAT_MAPS] + wrong[:HEAT_MAPS],
        }
