import numpy as np
import pytest
import torch
from sklearn import metrics

from viewfuse.evaluation.metrics import calibration_error, fit_temperature, score
from viewfuse.learners.corruption import corrupt_views
from viewfuse.learners.network.tuning import pick
from viewfuse.settings import TrainSettings


def test_scores_match_scikit_learn():
    targets = torch.multinomial(torch.tensor([8.0, 3, 1]), 300, replacement=True)
    logits = torch.randn(300, 3) + torch.eye(3)[targets]
    scores, predicted = score(logits, targets, "abc"), logits.argmax(1)
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(targets, predicted)
    )
    assert scores["log_loss"] == pytest.approx(
        metrics.log_loss(targets, logits.double().softmax(1)), abs=1e-5
    )
    precisions = [entry["precision"] for entry in scores["per_class"].values()]
    assert precisions == pytest.approx(metrics.precision_score(targets, predicted, average=None))


def test_the_temperature_undoes_overconfidence():
    logits = 2 * torch.randn(8000, 4)
    targets = torch.multinomial(logits.softmax(1), 1)[:, 0]
    temperature = fit_temperature(3 * logits, targets)
    assert temperature == pytest.approx(3, rel=0.1)
    for scale, calibrated in ((3, False), (3 / temperature, True)):
        confidence, predicted = (scale * logits).softmax(1).max(1)
        assert (calibration_error(confidence, predicted == targets) < 0.03) == calibrated


def test_tuning_leaves_the_default_only_for_a_clear_gain():
    rng = np.random.default_rng(0)
    default, noise = rng.random(100), rng.normal(size=100)
    noise -= noise.mean()
    assert pick([default, default + noise - 0.1]) == 0
    assert pick([default, default + noise - 0.1, default + noise - 0.5]) == 2


def test_corruption_spares_one_view_of_every_sample():
    views = [torch.randn(500, 4), torch.randn(500, 3), torch.zeros(500, 2)]
    corrupted, _ = corrupt_views(
        views,
        np.stack([x.any(1) for x in views]),
        [1] * 3,
        TrainSettings(view_dropout=0.4, damage=0.5),
    )
    intact = torch.stack([(a == b).all(1) for a, b in zip(views[:2], corrupted, strict=False)])
    assert intact.any(0).all() and not intact.all(0).all() and not corrupted[2].any()
