import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from regularizers import references as slow
from torch import nn

import viewfuse as vf

pytestmark = pytest.mark.filterwarnings("ignore:.*sees only")
seeds = st.integers(0, 2**31)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def blocks(widths):
    return torch.arange(sum(widths)).split(widths)


def test_worked_correlation():
    y1 = torch.tensor([[1.0, 0], [2, 1], [3, 0], [6, 3]])
    y2 = torch.tensor([[2.0, 1], [1, 1], [4, 0], [5, -2]])
    assert vf.neuron_correlation(y1, y2).tolist() == pytest.approx([0.845154, -0.833332], abs=1e-6)


@pytest.mark.parametrize(
    ("sigma2", "value", "gradient"),
    [
        (None, -0.54, [-0.4, -0.8, 2.0, -2.4, 4.4, -2.8]),
        (0.5, -0.039334, [-0.384238, -0.437668, 1.501320, -1.469464, 0.811068, -0.021017]),
    ],
)
def test_worked_min_max(sigma2, value, gradient):
    x = torch.tensor([0, 0.1, 0.4, 0.6, 1.0, 1.7], dtype=torch.float64, requires_grad=True)
    result = vf.min_max(x, torch.tensor([0, 0, 0, 1, 1, 2]), 1, 1, sigma2)
    result.backward()
    assert result.item() == pytest.approx(value, abs=1e-6)
    assert x.grad.tolist() == pytest.approx(gradient, abs=1e-6)


@given(seeds, st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_neuron_correlation(seed, shape):
    torch.manual_seed(seed)
    y1, y2, mix = normal(*shape), normal(*shape), torch.randn(shape[1:])
    slow.assert_same_value_and_gradients(
        vf.neuron_correlation(y1, y2) * mix, slow.correlation(y1, y2) * mix, [y1, y2]
    )


@given(
    seeds,
    st.integers(2, 24) | st.just(260),
    st.integers(1, 5),
    st.integers(1, 6),
    st.integers(1, 30),
    st.sampled_from([None, 0.5, 4.0]),
)
def test_min_max(seed, rows, classes, k1, k2, sigma2):
    torch.manual_seed(seed)
    x, y = normal(rows, 3), torch.randint(classes, (rows,)) * 7 - 3
    slow.assert_same_value_and_gradients(
        vf.min_max(x, y, k1, k2, sigma2), slow.min_max(x, y, k1, k2, sigma2), [x]
    )
    for width, scale, strength in ((3, 1, 1.0), (3, 5, 0.3), (25, 1, 4.0)):
        x = scale * normal(rows, width)
        default = vf.MinMax(strength=strength, k1=k1, k2=k2, sigma2=sigma2).term(x, y).value
        expected = slow.default_min_max(x, y, k1, k2, sigma2, strength)
        slow.assert_same_value_and_gradients(default, expected, [x])


def test_min_max_leaves_out_ignored_labels():
    x, y = normal(12, 3), torch.tensor([0, 1, -100] * 4)
    slow.assert_same_value_and_gradients(
        vf.min_max(x, y), slow.min_max(x[y >= 0], y[y >= 0], 5, 10, None), [x]
    )
    y = torch.tensor([0, 0, 1, 2, 3, 4] + [-100] * 6)
    expected = slow.default_min_max(x[:6], y[:6], 5, 10, None)
    slow.assert_same_value_and_gradients(vf.MinMax().term(x, y).value, expected, [x])


@st.composite
def layers_and_inputs(draw):
    widths = draw(st.lists(st.integers(1, 4), min_size=2, max_size=4))
    dims, rows, bias = draw(st.integers(0, 3)), draw(st.integers(3, 6)), draw(st.booleans())
    torch.manual_seed(draw(seeds))
    if dims == 0:
        leading = draw(st.lists(st.integers(1, 3), max_size=2))
        return nn.Linear(sum(widths), 3, bias).double(), normal(rows, *leading, sum(widths)), widths
    stride = draw(st.integers(1, 2))
    layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[dims - 1](
        sum(widths),
        2,
        draw(st.sampled_from([1, 3])),
        stride=stride,
        padding=draw(st.sampled_from([0, 1, "same"] if stride == 1 else [0, 1])),
        dilation=draw(st.integers(1, 2)),
        padding_mode=draw(st.sampled_from(["reflect", "replicate", "circular"])),
        bias=bias,
    ).double()
    x = normal(rows, *[5] * dims, sum(widths)).movedim(-1, 1)
    return layer, x if draw(st.booleans()) else x.contiguous(), widths


@given(layers_and_inputs(), st.sampled_from(["paper", "default", "l2", "default l2"]))
def test_split_layers(case, form):
    layer, x, widths = case
    parts = slow.contributions(layer, x, blocks(widths))

    def squared_distance(a, b):
        return ((a - b / (len(widths) - 1)) ** 2).sum() / len(a)

    if form == "paper":
        regularizer = vf.CorrReg(0.3, views=widths)
        penalty = -0.3 * slow.over_views(slow.correlation, parts).sum()
    elif form == "default":
        regularizer, penalty = vf.CorrReg(strength=2, views=widths), slow.default_corrreg(parts, 2)
    elif form == "l2":
        regularizer = vf.L2(2.0, views=widths)
        penalty = 2 * slow.over_views(squared_distance, parts)
    else:
        regularizer = vf.L2(views=widths)
        distance = slow.over_views(squared_distance, [part - part.mean(0) for part in parts])
        penalty = slow.log_cost(distance, parts[0][0].numel())
    expected = layer(x).sin().sum() + penalty
    regs = vf.attach(layer, {"": regularizer})
    value = layer(x).sin().sum() + regs.penalty()
    slow.assert_same_value_and_gradients(value, expected, [x, *layer.parameters()])


@given(layers_and_inputs(), st.integers(2, 4))
def test_random_partitions(case, partitions):
    layer, x, widths = case
    plain = layer(x)
    regs = vf.attach(layer, {"": vf.CorrReg(1.0, partitions=partitions)})
    halves = layer.forward.split.halves.tolist()
    assert [len(set(half)) for half in halves] == [sum(widths) // 2] * partitions
    expected = plain.sin().sum()
    for half in halves:
        parts = slow.contributions(layer, x, [half, set(range(sum(widths))) - set(half)])
        expected = expected - slow.correlation(*parts).sum() / partitions
    value = layer(x).sin().sum() + regs.penalty()
    slow.assert_same_value_and_gradients(value, expected, [x, layer.weight])


@given(seeds, st.integers(8, 20), st.lists(st.integers(3, 5), min_size=2, max_size=3))
def test_cca(seed, rows, widths):
    torch.manual_seed(seed)
    layer, x = nn.Linear(sum(widths), 3).double(), normal(rows, sum(widths))
    parts = slow.contributions(layer, x, blocks(widths))
    expected = -slow.over_views(slow.canonical_correlations, parts).sum()
    regs = vf.attach(layer, {"": vf.CCA(1.0, views=widths)})
    layer(x)
    slow.assert_same_value_and_gradients(regs.penalty(), expected, [x, layer.weight])


@pytest.mark.parametrize(
    ("dropin", "stock", "args", "shape"),
    [
        (vf.CorrRegLinear, nn.Linear, (6, 4), (9, 6)),
        (vf.CorrRegConv2d, nn.Conv2d, (6, 4, 3), (9, 6, 5, 5)),
    ],
)
def test_drop_in_layers(dropin, stock, args, shape):
    layer, plain, x = dropin(*args, lam=0.5).double(), stock(*args).double(), normal(*shape)
    plain.load_state_dict(layer.state_dict())
    parts = slow.contributions(plain, x, blocks([3, 3]))
    expected = plain(x).sin().sum() - 0.5 * slow.correlation(*parts).sum()
    slow.assert_same_value_and_gradients(layer(x).sin().sum() + layer.penalty(), expected, [x])


def test_default_kernel_min_max_pulls_the_same_way_as_the_plain_form():
    x, y = normal(64, 256), torch.arange(64) % 4
    plain, kernel = (
        torch.autograd.grad(vf.MinMax(sigma2=sigma2).term(x, y).value, x)[0].flatten()
        for sigma2 in (None, 0.1)
    )
    assert torch.cosine_similarity(plain, kernel, 0) > 0.8


def test_one_outlier_does_not_take_over_default_min_max():
    x, y = normal(512, 8), torch.arange(512) % 4
    (usual,) = torch.autograd.grad(vf.MinMax().term(x, y).value, x)
    x.data[0] = 1e6
    (with_outlier,) = torch.autograd.grad(vf.MinMax().term(x, y).value, x)
    assert (with_outlier - usual).norm() < 0.2 * usual.norm()
