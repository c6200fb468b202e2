"""What the regularizers cost, forward plus backward, in float32."""

import copy
from collections.abc import Callable

import torch
import torch.nn.functional as F
from pytorch_metric_learning import losses, miners
from torch import Tensor, nn

import viewfuse as vf
from benchmarks.tools import race, row
from viewfuse.models.classic import lenet


def literal_form(layer: nn.Module, x: Tensor) -> Tensor:
    """The paper's scheme: both halves computed again beside the plain layer."""
    product = (
        F.linear if isinstance(layer, nn.Linear) else lambda x, w: layer._conv_forward(x, w, None)
    )
    a, b = map(product, x.chunk(2, 1), layer.weight.chunk(2, 1), strict=True)
    a, b = a - a.mean(0), b - b.mean(0)
    return -0.01 * ((a * b).sum(0) / ((a * a).sum(0) * (b * b).sum(0) + 1e-4).sqrt()).sum()


def corrreg(title: str, layer: nn.Module, x: Tensor) -> None:
    attached = copy.deepcopy(layer)
    regs = vf.attach(attached, {"": vf.CorrReg(lam=0.01)})
    grad, one = torch.randn_like(layer(x.requires_grad_())), torch.ones(())

    def backward(own: nn.Module, *outputs: Tensor) -> None:
        torch.autograd.grad(outputs, [x, *own.parameters()], [grad, one][: len(outputs)])

    plain, literal, ours = race(
        lambda: backward(layer, layer(x)),
        lambda: backward(layer, layer(x), literal_form(layer, x)),
        lambda: backward(attached, attached(x), regs.penalty()),
    )
    row(title, 1000 * plain, ours / plain, literal / ours)


def min_max(batch: int, width: int) -> None:
    x, labels = torch.randn(batch, width, requires_grad=True), torch.arange(batch) % 10
    loss, miner, regularizer = losses.TripletMarginLoss(), miners.BatchHardMiner(), vf.MinMax()
    ours, theirs = race(
        lambda: torch.autograd.grad(regularizer.term(x, labels).value, x),
        lambda: torch.autograd.grad(loss(x, labels, miner(x, labels)), x),
    )
    with torch.profiler.profile(profile_memory=True) as profile:
        regularizer.term(x, labels).value.backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    row(f"{batch} x {width}", 1000 * ours, theirs / ours, largest / 2**20)


def lenet_step(targets: dict | None, batch: int) -> Callable[[], None]:
    model = lenet().to(memory_format=torch.channels_last)
    regs, optimizer = vf.attach(model, targets), torch.optim.SGD(model.parameters(), 0.01, 0.9)
    x, labels = torch.randn(batch, 32, 32, 3).permute(0, 3, 1, 2), torch.arange(batch) % 10

    def step() -> None:
        optimizer.zero_grad()
        (F.cross_entropy(model(x), labels) + regs.penalty(labels)).backward()
        optimizer.step()

    return step


row("CorrReg on", "plain, ms", "ours / plain", "literal / ours")
for batch, inputs, outputs in [
    (64, 1024, 1024),
    (64, 4096, 1024),
    (256, 1024, 1024),
    (256, 2048, 2048),
    (1024, 1024, 1024),
    (1024, 4096, 2048),
]:
    corrreg(
        f"linear {inputs} -> {outputs}, batch {batch}",
        nn.Linear(inputs, outputs),
        torch.randn(batch, inputs),
    )
for kernel, channels, side in [(1, 256, 14), (3, 64, 28), (3, 256, 14), (5, 32, 16), (5, 96, 16)]:
    title, conv = (
        f"{kernel} x {kernel}, {channels} channels, {side} px",
        nn.Conv2d(channels, channels, kernel, padding="same"),
    )
    corrreg(title, conv, torch.randn(64, channels, side, side))

print()
row("Min-Max on", "ours, ms", "triplet / ours", "largest tensor, MB")
for shape in [(128, 512), (128, 2048), (256, 1024), (512, 512), (1024, 512), (1024, 2048)]:
    min_max(*shape)

print()
arms = {
    "plain": {},
    "attach(model)": None,
    "CorrReg on FC5": {"fc5": vf.CorrReg()},
    "CorrReg and Min-Max": {"fc5": vf.CorrReg(), "fc6": vf.MinMax()},
    "CCA on FC5": {"fc5": vf.CCA()},
}
row("LeNet step at batch", "plain, ms", *(f"{name} / plain" for name in list(arms)[1:]))
for batch in (128, 256, 512):
    plain, *others = race(*(lenet_step(targets, batch) for targets in arms.values()), seconds=10)
    row(batch, 1000 * plain, *(f"{seconds / plain:.3f}" for seconds in others))
