"""The default forms help small models that overfit, and do no harm at the edges of their range."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import viewfuse as vf

CLASSES, WIDTH = 20, 60


def noisy_classes(count, seed):
    """Two views of the same classes. Most of the noise lies in a few directions that they share."""
    fixed, fresh = (torch.Generator().manual_seed(value) for value in (99, seed))
    centres = 0.7 * torch.randn(CLASSES, WIDTH, generator=fixed)
    directions = torch.randn(20, WIDTH, generator=fixed)
    labels = torch.arange(count) % CLASSES
    noise = 0.4 * torch.randn(count, 20, generator=fresh) @ directions
    return centres[labels] + noise + 0.5 * torch.randn(count, WIDTH, generator=fresh), labels


def accuracy_after_training(attach, first_scale=1.0, hidden_columns=0):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(WIDTH, 128), nn.ReLU(), nn.Linear(128, CLASSES))
    for parameter in model[0].parameters():
        parameter.data *= first_scale
    optimizer, regs = torch.optim.SGD(model.parameters(), 0.05, 0.9), attach(model)
    x, y = noisy_classes(120, seed=1)
    for rows in torch.randint(len(x), (250, 60)):
        loss = F.cross_entropy(model(x[rows]), y[rows]) + regs.penalty(y[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    x, y = noisy_classes(2000, seed=2)
    x[:, :hidden_columns] = 0
    return 100 * (model(x).argmax(1) == y).float().mean().item()


def nothing(model):
    return vf.attach(model, {})


@pytest.mark.parametrize("strength", [0.2, 1, 5])
def test_the_default_gains_at_any_strength(strength):
    regularized = accuracy_after_training(lambda model: vf.attach(model, strength=strength))
    assert regularized > accuracy_after_training(nothing) + 3


@pytest.mark.parametrize("kind", [vf.MinMax, vf.CorrReg, vf.CCA, vf.L2])
def test_a_strong_default_form_does_no_harm_where_features_start_near_zero(kind):
    regularized = accuracy_after_training(
        lambda model: vf.attach(model, {"0": kind(strength=5)}), first_scale=1e-4
    )
    assert regularized > accuracy_after_training(nothing, first_scale=1e-4) - 2


def test_corrreg_keeps_more_with_a_view_missing():
    regularized = accuracy_after_training(
        lambda model: vf.attach(model, {"0": vf.CorrReg()}), hidden_columns=WIDTH // 2
    )
    assert regularized > accuracy_after_training(nothing, hidden_columns=WIDTH // 2) + 4
