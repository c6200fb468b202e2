import numpy as np
import pytest
import torch
from sklearn import metrics

from viewfuse.config import TrainOptions
from viewfuse.training.damage import spoil
from viewfuse.training.metrics import calibration_error, fit_temperature, score
from viewfuse.training.tuning import pick


def test_figures_match_scikit_learn():
    targets = torch.multinomial(torch.tensor([8.0, 3, 1]), 300, replacement=True)
    logits = torch.randn(300, 3) + torch.eye(3)[targets]
    figures, answers = score(logits, targets, "abc"), logits.argmax(1)
    assert figures["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(targets, answers)
    )
    assert figures["log_loss"] == pytest.approx(
        metrics.log_loss(targets, logits.double().softmax(1)), abs=1e-5
    )
    precisions = [own["precision"] for own in figures["per_class"].values()]
    assert precisions == pytest.approx(metrics.precision_score(targets, answers, average=None))


def test_the_temperature_undoes_overconfidence():
    logits = 2 * torch.randn(8000, 4)
    targets = torch.multinomial(logits.softmax(1), 1)[:, 0]
    temperature = fit_temperature(3 * logits, targets)
    assert temperature == pytest.approx(3, rel=0.1)
    for scale, calibrated in ((3, False), (3 / temperature, True)):
        confidence, answers = (scale * logits).softmax(1).max(1)
        assert (calibration_error(confidence, answers == targets) < 0.03) == calibrated


def test_tuning_leaves_the_default_only_for_a_clear_gain():
    rng = np.random.default_rng(0)
    default, noise = rng.random(100), rng.normal(size=100)
    noise -= noise.mean()
    assert pick([default, default + noise - 0.1]) == 0
    assert pick([default, default + noise - 0.1, default + noise - 0.5]) == 2


def test_damage_spares_one_view_of_every_sample():
    views = [torch.randn(500, 4), torch.randn(500, 3), torch.zeros(500, 2)]
    spoiled, _ = spoil(views, TrainOptions(view_dropout=0.4, damage=0.5))
    intact = torch.stack([(a == b).all(1) for a, b in zip(views[:2], spoiled, strict=False)])
    assert intact.any(0).all() and not intact.all(0).all() and not spoiled[2].any()
