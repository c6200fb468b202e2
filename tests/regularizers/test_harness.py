"""Every regularizer, through every way that people train."""

import copy
import gc
import io
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import viewfuse as vf

pytestmark = pytest.mark.filterwarnings("ignore:.*sees only")
DEFAULT_FORMS = [
    vf.CorrReg(),
    vf.CorrReg(partitions=3),
    vf.CorrReg(views=(2, 4, 6)),
    vf.CCA(),
    vf.L2(),
    vf.MinMax(),
    vf.MinMax(on="input"),
    vf.MinMax(sigma2=0.5),
]
PAPER_FORMS = [vf.CorrReg(0.1), vf.CCA(0.1), vf.L2(0.1), vf.MinMax(0.01), vf.MinMax(0.1, sigma2=2)]
REGULARIZERS = [*DEFAULT_FORMS, *PAPER_FORMS, None]  # None is attach(model) with no arguments
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Net(nn.Module):
    def __init__(self, kind="linear"):
        super().__init__()
        make = nn.Linear if kind == "linear" else lambda a, b: nn.Conv2d(a, b, 3, padding=1)
        self.stem, self.fusion = make(5, 12), make(12, 6)
        self.head = nn.Linear(6 if kind == "linear" else 54, 3)
        self.shape = (5,) if kind == "linear" else (5, 3, 3)
        self.inplace, self.reentrant = False, None

    def body(self, x):
        return F.relu(self.fusion(self.stem(x).tanh()), inplace=self.inplace)

    def forward(self, x):
        if self.reentrant is None:
            return self.head(self.body(x).flatten(1))
        return self.head(checkpoint(self.body, x, use_reentrant=self.reentrant).flatten(1))


class Case:
    def __init__(self, regularizer, kind="linear", **options):
        self.model = Net(kind)
        self.x, self.y = torch.randn(24, *self.model.shape), torch.arange(24) % 3
        self.plain = copy.deepcopy(self.model)
        self.regularizer = regularizer
        self.targets = None if regularizer is None else {"fusion": regularizer}
        self.regs = vf.attach(self.model, self.targets, **options)

    def loss(self, rows=slice(None), run=None):
        output = (self.model if run is None else run)(self.x[rows])
        return F.cross_entropy(output, self.y[rows]) + self.regs.penalty(self.y[rows])

    def gradient(self, loss=None):
        self.model.zero_grad()
        (self.loss() if loss is None else loss).backward()
        return torch.cat([p.grad.flatten() for p in self.model.parameters() if p.grad is not None])


@pytest.fixture(params=["linear", "conv"])
def kind(request):
    return request.param


@pytest.fixture(params=REGULARIZERS, ids=lambda r: f"{type(r).__name__}{REGULARIZERS.index(r)}")
def case(request, kind):
    return Case(request.param, kind)


def test_attaching_and_removing_leave_the_model_as_it_was(case):
    torch.testing.assert_close(case.model(case.x), case.plain(case.x))
    assert list(case.model.state_dict()) == list(case.plain.state_dict())
    case.regs.remove()
    for ours, plain in zip(case.model.modules(), case.plain.modules(), strict=True):
        assert vars(ours).keys() == vars(plain).keys()
        assert not ours._forward_hooks and not ours._forward_pre_hooks
    assert torch.equal(case.model(case.x), case.plain(case.x))


def test_an_earlier_optimizer_lowers_the_penalty(case):
    optimizer = torch.optim.Adam(case.plain.parameters(), 1e-3)
    regs, history = vf.attach(case.plain, case.targets), []
    for _ in range(5):
        case.plain(case.x)
        optimizer.zero_grad()
        regs.penalty(case.y).backward()
        optimizer.step()
        history.extend(regs.values.values())
    assert history[-1] < history[0] and not history[-1].requires_grad


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_with_loss_scaling(case, dtype, device):
    expected = case.gradient()
    case.model.to(device)
    case.x, case.y = case.x.to(device), case.y.to(device)
    with torch.autocast(device, dtype):
        assert case.model.body(case.x).dtype == dtype
        loss = case.loss()
        assert case.regs.penalty(case.y).dtype == torch.float32
    scaled = case.gradient(loss * 128).cpu() / 128
    assert (scaled - expected).norm() < 0.25 * expected.norm()  # rounding may swap an edge


@needs_cuda
def test_nothing_waits_on_the_gpu(case):
    if isinstance(case.regularizer, vf.CCA):
        pytest.skip("torch's SVD synchronises")
    case.model.cuda()
    case.x, case.y = case.x.cuda(), case.y.cuda()
    case.gradient()
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradient = case.gradient()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert gradient.isfinite().all()


def test_no_value_is_read_back_from_the_device(case):
    case.model.to("meta")  # tensors without data, where .item() and masks raise
    case.x, case.y = case.x.to("meta"), case.y.to("meta")
    assert case.gradient().is_meta


def test_gradient_accumulation(case):
    halves = [slice(12), slice(12, None)]
    expected = sum(case.gradient(case.loss(rows)) for rows in halves) / 2
    case.model.zero_grad()
    for rows in halves:
        (case.loss(rows) / 2).backward()
    torch.testing.assert_close(
        torch.cat([p.grad.flatten() for p in case.model.parameters()]), expected
    )


@pytest.mark.parametrize("change", [{"inplace": True}, {"reentrant": False}, {"training": False}])
def test_same_gradient_in_place_checkpointed_or_in_eval_mode(case, change):
    expected, penalty = case.gradient(), case.regs.penalty(case.y)
    for module in case.model.modules():
        vars(module).update(change)
    for _ in range(2):
        torch.testing.assert_close(case.gradient(), expected)
        torch.testing.assert_close(case.regs.penalty(case.y), penalty)


def needs_named_layer(case):
    if case.targets is None:
        pytest.skip("the logits do not depend on how the body runs")


def test_reentrant_checkpointing_is_refused(case):
    needs_named_layer(case)
    case.model.reentrant = True
    case.x.requires_grad_()
    with pytest.raises(RuntimeError, match="use_reentrant"):
        case.loss()


@pytest.mark.parametrize("through_model", [True, False])
def test_several_calls_in_a_pass_are_averaged(case, through_model):
    needs_named_layer(case)
    inputs, singles = [case.x, case.x.flip(1)], []
    for x in inputs:
        case.model(x)
        singles.append(case.regs.penalty(case.y))
    case.model.forward = lambda: [case.model.body(x) for x in inputs]
    outputs = case.model() if through_model else case.model.forward()
    torch.testing.assert_close(case.regs.penalty(case.y), sum(singles) / len(outputs))


@pytest.mark.parametrize("entry", ["__call__", "forward"])
@pytest.mark.parametrize("backward", [True, False])
def test_unread_passes_are_forgotten(case, entry, backward):
    expected, run, inputs = case.gradient(), getattr(case.model, entry), []
    for _ in range(4):
        x = torch.randn_like(case.x)
        inputs.append(weakref.ref(x))
        output = run(x)
        if backward:
            output.sum().backward()
    gc.collect()
    assert not any(ref() is not None for ref in inputs[:-1])
    if not backward:
        del output
    torch.testing.assert_close(case.gradient(case.loss(run=run)), expected)


def test_without_gradients_nothing_changes(case):
    expected = case.gradient()
    output = case.model(case.x)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.equal(case.model(case.x[:5]), case.plain(case.x[:5]))
            assert case.regs.penalty(case.y[:5]) == 0
    loss = F.cross_entropy(output, case.y) + case.regs.penalty(case.y)
    torch.testing.assert_close(case.gradient(loss), expected)


def test_a_layer_that_never_ran_is_an_error(case):
    with pytest.raises(RuntimeError, match="has not run"):
        case.regs.penalty(case.y)
    needs_named_layer(case)
    case.loss()
    case.model.body = lambda x: torch.zeros(24, case.model.head.in_features)
    with pytest.raises(RuntimeError, match="has not run"):
        case.loss()


def through_pickle(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_pickle])
def test_copies_made_in_mid_training_are_independent(case, duplicate):
    case.loss()
    expected = case.regs.penalty(case.y)
    twin, twin_regs = duplicate((case.model, case.regs))
    alone = duplicate(case.model)
    nn.init.zeros_(alone.fusion.weight)
    assert not torch.allclose(alone(case.x), twin(case.x))
    torch.testing.assert_close(twin_regs.penalty(case.y), expected)
    twin(-case.x)
    assert case.regs.penalty(case.y) == expected


@pytest.mark.parametrize(
    "oddity", ["one", "two", "three", "one class", "no classmates", "duplicates", "dead", "half"]
)
def test_degenerate_batches_stay_tame(case, oddity):
    rows = slice({"one": 1, "two": 2, "three": 3, "no classmates": 3}.get(oddity))
    if oddity == "one class":
        case.y.zero_()
    if oddity == "duplicates":
        case.x[:] = case.x[0].clone()
    if oddity == "dead":
        nn.init.zeros_(case.model.fusion.weight)
    if oddity == "half":
        case.model.stem.weight.data[:6] = 0
    loss = case.loss(rows)
    assert loss.isfinite() and case.gradient(loss).abs().max() < 100


@pytest.mark.parametrize("regularizer", DEFAULT_FORMS, ids=repr)
@pytest.mark.parametrize(("rows", "width"), [(16, 4), (16, 300), (400, 40)])
def test_default_forms_are_live_and_their_force_is_bounded_at_any_scale(regularizer, rows, width):
    layer, y = nn.Linear(12, width, bias=False), torch.arange(rows) % 3
    regs, forces, x = vf.attach(layer, {"": regularizer}), {}, torch.randn(rows, 12)
    for scale in (1e-4, 1e-2, 1.0, 1e2, 1e4):
        layer(scaled := (x * scale).requires_grad_())
        (gradient,) = torch.autograd.grad(regs.penalty(y), scaled)
        forces[scale] = gradient.norm(dim=1).sum().item()
    assert 1e-3 < forces[1.0] == max(forces.values()) < 2
    # A form that ignored the scale would swamp the loss while a layer's outputs are still small.
    assert forces[1e-4] == pytest.approx(forces[1e-2] / 100, rel=0.05)
    assert forces[1e4] <= forces[1e2] / 90


def test_the_whole_step_compiles_as_one_graph(case):
    expected = case.gradient()
    torch.compiler.reset()
    step = torch.compile(case.loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(case.gradient(step()), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("regularizer", [vf.CorrReg(), vf.MinMax(on="input"), None], ids=repr)
def test_a_compiled_model_feeds_an_eager_penalty(regularizer, kind):
    case = Case(regularizer, kind)
    expected = case.gradient()
    torch.compiler.reset()
    compiled = torch.compile(case.model, fullgraph=True, backend="aot_eager")
    for _ in range(12):  # past the recompilation limit, were each step to recompile
        compiled(-case.x)
        torch.testing.assert_close(case.gradient(case.loss(run=compiled)), expected)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_functions_and_drop_in_layers_compile(backend):
    conv, linear = vf.CorrRegConv2d(4, 2, 3), vf.CorrRegLinear(18, 6)
    x, y = torch.randn(16, 4, 5, 5, requires_grad=True), torch.arange(16) % 3

    def loss(x):
        out = linear(conv(x).flatten(1))
        functions = vf.min_max(out, y) + vf.neuron_correlation(out[:, :3], out[:, 3:]).sum()
        return functions + conv.penalty() + linear.penalty()

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, backend=backend)
    expected = torch.autograd.grad(loss(x), x)
    for _ in range(3):
        torch.testing.assert_close(torch.autograd.grad(compiled(x), x), expected)
