import subprocess
import sys
from collections import namedtuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

import viewfuse as vf

Prediction = namedtuple("Prediction", "logits")


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_the_default_is_min_max_on_the_logits_and_says_so():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    regs = vf.attach(model, strength=2)
    assert "MinMax(lam=None, strength=2" in repr(regs) and "on the logits" in repr(regs)
    model(torch.randn(12, 4))
    total = regs.penalty(torch.arange(12) % 3)
    assert repr(regs).endswith("what the model returns\n)")
    assert regs.values == {"logits/MinMax": total}
    assert regs.stats["logits/MinMax/intrinsic_pairs"] == 36


class Ending(nn.Module):
    """Its classifier is defined last, and `end` turns the logits into what it returns."""

    def __init__(self, end, classes=3):
        super().__init__()
        self.other, self.classifier, self.end = nn.Linear(4, classes), nn.Linear(4, classes), end

    def forward(self, x):
        return self.end(self.classifier(x))


def assert_regularizes(model, logits_of, call=None):
    x, y = 3 * torch.randn(12, 4), torch.arange(12) % 3
    expected = vf.MinMax().term(logits_of(x), y).value
    regs = vf.attach(model)
    for _ in range(2):
        (call or model)(x)
        torch.testing.assert_close(regs.penalty(y), expected)


@pytest.mark.parametrize(
    ("end", "classes"),
    [
        (nn.Softmax(1), 3),
        (torch.sigmoid, 1),
        (lambda z: z.sigmoid()[:, 0], 1),
        (lambda z: z[:, 0], 1),
        (lambda z: z.square().mean(), 3),
        (lambda z: z.softmax(1)[:, 1], 3),
        (lambda z: z.logsumexp(1), 3),
        (lambda z: z.sum()[None], 3),
        (lambda z: z.view(4, 3, 3), 3),
        (lambda z: z.T, 3),
        (lambda z: {"loss": z.sum()}, 3),
        (lambda z: z.argmax(1), 3),
        (lambda z: z.detach(), 3),
    ],
)
def test_the_last_layer_stands_in_where_no_logits_are_returned(end, classes):
    model = Ending(end, classes)
    assert_regularizes(model, model.classifier)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda z: z,
        lambda z: {"logits": z, "gate": z[:, :1]},
        Prediction,
        lambda z: (z.sum(), z.repeat(1, 5), z),
    ],
)
def test_returned_logits_are_preferred_to_the_last_layer(wrap):
    model = Ending(lambda z: wrap(z / 8))
    assert_regularizes(model, lambda x: model.classifier(x) / 8)


def test_the_logits_need_not_come_from_the_layer_defined_last():
    model = Ending(None)
    model.forward = model.other.forward
    assert_regularizes(model, model.other)


def test_probabilities_become_logits_again():
    model = Ending(None)
    model.forward = lambda x: model.other(x).softmax(1)
    assert_regularizes(model, lambda x: model.other(x) - model.other(x).mean(1, keepdim=True))


def test_a_head_that_runs_after_the_models_forward_gives_the_logits():
    model = Ending(None)
    model.forward = lambda x: model.other(x).repeat(1, 2)[:, :4]

    def step(x):
        return model.classifier(model(x))

    assert_regularizes(model, step, call=step)


@pytest.mark.parametrize("filler", [-torch.inf, -1e9, -1e4])
def test_masked_classes_do_not_drown_the_other_logits(filler):
    x, y, mask = torch.randn(60, 4), torch.arange(60) % 3, torch.zeros(60, 3, dtype=torch.bool)
    model = Ending(lambda z: z.masked_fill(mask, filler))
    regs, gradients = vf.attach(model), []
    for masked_rows in (0, 3):
        mask[:masked_rows, 0] = True
        model(x)
        gradients += torch.autograd.grad(regs.penalty(y), model.classifier.weight)
    assert (gradients[1] - gradients[0]).norm() < 0.5 * gradients[0].norm()


def test_the_whole_model_can_be_checkpointed():
    model, x, y = Ending(lambda z: z), torch.randn(12, 4), torch.arange(12) % 3
    regs, gradients = vf.attach(model), []
    for call in (model, lambda x: checkpoint(model, x, use_reentrant=False)):
        loss = call(x).sin().sum() + regs.penalty(y)
        gradients += torch.autograd.grad(loss, model.classifier.weight)
    torch.testing.assert_close(*gradients)


def test_the_logits_are_found_when_the_models_forward_is_bypassed():
    model = Ending(lambda z: z)
    assert_regularizes(model, model.classifier, call=model.forward)


def test_a_wrong_name_lists_the_nearest():
    model = nn.ModuleDict({"fusion": nn.Linear(4, 4), "head": nn.Linear(4, 2)})
    with pytest.raises(ValueError, match="nearest: fusion"):
        vf.attach(model, {"fusoin": vf.CorrReg()})


@pytest.mark.parametrize(
    ("layer", "name", "reason"),
    [
        (nn.ReLU(), "1", "only Linear"),
        (nn.ConvTranspose2d(4, 4, 3), "1", "only Linear"),
        (nn.Conv2d(4, 4, 3, groups=2), "1", "grouped"),
        (nn.Linear(1, 4), "1", "single input"),
        (nn.LazyLinear(4), "1", "lazy"),
        (Doubled(4, 4), "1", "own forward"),
        (vf.CorrRegLinear(4, 4), "1", "own forward"),
        (nn.MultiheadAttention(4, 2), "1.out_proj", "without ever calling"),
    ],
)
def test_what_cannot_be_split_is_refused_and_leaves_no_trace(layer, name, reason):
    model = nn.Sequential(nn.Linear(4, 4), layer)
    with pytest.raises(ValueError, match=reason):
        vf.attach(model, {"0": vf.CorrReg(), name: vf.CorrReg()})
    assert "forward" not in vars(model[0]) and not model._forward_pre_hooks


@pytest.mark.parametrize(
    "build",
    [
        lambda: vf.CorrReg(lam=-1),
        lambda: vf.CorrReg(lam=1, strength=2),
        lambda: vf.CorrReg(views=(4,)),
        lambda: vf.CorrReg(views=(2, 2), partitions=2),
        lambda: vf.MinMax(k1=0),
        lambda: vf.attach(nn.Linear(4, 4), strength=-1),
        lambda: vf.attach(nn.Linear(4, 4), {"": vf.MinMax()}, strength=2),
        lambda: vf.MinMax(sigma2=0),
        lambda: vf.MinMax(on="both"),
        lambda: vf.attach(nn.Linear(4, 4), {"": vf.CorrReg(views=(2, 3))}),
        lambda: vf.min_max(torch.randn(6, 2), torch.zeros(3)),
        lambda: vf.min_max(torch.randn(6, 2), torch.eye(6)),
        lambda: vf.neuron_correlation(torch.randn(6, 2), torch.randn(6, 3)),
    ],
)
def test_bad_arguments(build):
    with pytest.raises(ValueError):
        build()


def test_weight_norm_and_second_derivatives_survive_the_split():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(6, 3))
    x = torch.randn(9, 6, requires_grad=True)

    def gradient_penalty():
        (slope,) = torch.autograd.grad(layer(x).tanh().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), list(layer.parameters()))

    expected = gradient_penalty()
    vf.attach(layer, {"": vf.CorrReg()})
    torch.testing.assert_close(gradient_penalty(), expected)


def test_tiny_batches_and_frozen_inputs_warn_once(recwarn):
    layer = nn.Linear(4, 2)
    regs = vf.attach(layer, {"": vf.MinMax(on="input")})
    for _ in range(2):
        layer(torch.randn(4, 4))
        regs.penalty(torch.arange(4) % 2)
    assert ["only 4 samples" in str(w.message) for w in recwarn] == [True, False]
    assert "frozen" in str(recwarn[1].message)


def test_the_regularizers_import_only_torch():
    heavy = "{'sklearn', 'pandas', 'timm', 'scipy', 'pydantic'}"
    code = f"import sys, viewfuse; viewfuse.attach; assert not {heavy} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(st.lists(st.integers(0, 9), min_size=1, max_size=200), st.integers(6, 40), st.integers(1, 3))
def test_the_sampler_covers_the_data(labels, batch_size, world):
    epochs = [
        list(vf.BalancedBatchSampler(labels, batch_size, rank=rank, world_size=world))
        for rank in range(world)
    ]
    seen = [i for epoch in epochs for batch in epoch for i in batch]
    assert len({len(epoch) for epoch in epochs}) == 1
    assert sorted(seen if world == 1 else set(seen)) == list(range(len(labels)))


def test_the_sampler_gives_classmates_and_reshuffles():
    labels = torch.arange(3000) % 100
    sampler = vf.BalancedBatchSampler(labels, 96)
    first = list(sampler)
    assert all(labels[batch].unique(return_counts=True)[1].min() >= 6 for batch in first)
    assert list(sampler) != first
    sampler.set_epoch(0)
    assert list(sampler) == first
