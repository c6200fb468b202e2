"""What the fusion network promises. Each test also shows that its data could tell."""

import numpy as np
import pytest
import samples
import torch

import viewfuse as vf
from viewfuse.evaluation.metrics import calibration_error


def fit(views, labels, settings):
    quick = {"model.width": 32, "train.steps": 200, "regularizers": {}}
    return vf.MultiViewClassifier(0, settings=quick | settings).fit(views, labels)


def test_it_survives_a_corrupted_view_where_plain_fusion_does_not():
    """Either view is enough, but one is so much clearer that a plain network relies on it."""
    rng, labels = np.random.default_rng(0), np.arange(1800) % 3
    clear, faint = (np.eye(3, 8)[labels] * gap + rng.normal(size=(1800, 8)) for gap in (10, 4))
    noisy = clear[600:] + 3 * clear.std(0) * rng.normal(size=(1200, 8))

    def accuracies(settings):
        model = fit([clear[:600], faint[:600]], labels[:600], settings)
        assert model.score([clear[600:], faint[600:]], labels[600:]) > 0.98
        return [model.score([x, faint[600:]], labels[600:]) for x in (None, noisy)]

    default = accuracies({"train.steps": 400})
    plain = accuracies({"train.damage": 0, "train.view_dropout": 0, "train.steps": 400})
    assert min(default) > 0.97 and min(plain) < 0.93


@pytest.mark.parametrize("refit", [False, True])
def test_probabilities_are_calibrated(refit):
    """Heavy label smoothing leaves the network itself far too unsure."""
    views, labels = samples.blobs(4000, apart=0.7)
    settings = {"train.label_smoothing": 0.5, "train.refit": refit}
    model = fit([x[:1000] for x in views], labels[:1000], settings)

    def error():
        confidence, predicted = torch.tensor(model.predict_proba([x[1000:] for x in views])).max(1)
        return calibration_error(confidence, predicted == torch.tensor(labels[1000:]))

    calibrated = error()
    model.run_.classifier.temperature.fill_(1)
    assert calibrated < 0.06 and error() > 0.15


def test_class_weights_raise_a_rare_class_recall():
    rng = np.random.default_rng(0)
    labels = (np.arange(2000) % 20 == 0).astype(int)
    features, rare = (
        rng.normal(size=(2000, 4)) + 0.8 * labels[:, None],
        rng.normal(size=(500, 4)) + 0.8,
    )
    stack, network = {}, {"model.width": 32, "train.steps": 200}
    for learner in (stack, network):
        unweighted, by_setting, by_argument = (
            vf.MultiViewClassifier(0, **options).fit([features], labels).predict([rare]).mean()
            for options in (
                {"settings": learner},
                {"settings": learner | {"train.class_balance": 1}},
                {"settings": learner, "class_weight": "balanced"},
            )
        )
        assert min(by_setting, by_argument) > unweighted + 0.3
