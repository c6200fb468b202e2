"""The stack as a learner: fit the experts, ask them about held-out rows, and combine them."""

import time
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from viewfuse.data import Split
from viewfuse.errors import InputError
from viewfuse.learners.base import Budget, Fitted, Learner, Stage
from viewfuse.learners.context import Encoders, FitContext
from viewfuse.learners.network.learner import NetworkLearner
from viewfuse.learners.network.pilot import choose_encoder
from viewfuse.learners.network.plan import trains_encoders
from viewfuse.learners.stack.algebra import one_thread
from viewfuse.learners.stack.combine import HeldOut, fit_combiner
from viewfuse.learners.stack.experts import Block, fit_blocks
from viewfuse.learners.stack.held_out import (
    held_out_answers,
    held_out_logits,
    make_task,
    sharpening,
)
from viewfuse.learners.stack.network import train_networks
from viewfuse.learners.stack.plan import complete_stack, stack_within
from viewfuse.models.network import Network
from viewfuse.models.stack.combiner import Combiner
from viewfuse.models.stack.experts import KernelExpert, LinearExpert, TreeExpert
from viewfuse.models.stack.panel import Embedder, Panel
from viewfuse.models.stack.stack import Stack
from viewfuse.settings import Settings
from viewfuse.views import View

FEATURE_WIDTH = 256
MIN_HELD_OUT = 4


def _embedder(views: list[View], examples: list[Tensor]) -> Embedder:
    pairs = zip(views, examples, strict=True)
    widths = [None if trains_encoders([view]) else x.shape[-1] for view, x in pairs]
    return Embedder(widths, [view.keeps_distances for view in views])


def _experts(blocks: dict[int, Block], model: int) -> dict[str, dict[int, nn.Module]]:
    by_kind: dict[str, dict[int, nn.Module]] = {}
    for number, block in blocks.items():
        for kind, models in block.models.items():
            by_kind.setdefault(kind, {})[number] = models[model]
    return by_kind


def _projection(logits: Tensor, components: Tensor) -> Tensor:
    """A random map that keeps distances, with the two parts scaled to equal variance."""
    scales = [
        x.var(0, correction=0).sum().clamp_min(1e-6).rsqrt().expand(x.shape[1])
        for x in (logits, components)
    ]
    rotation = nn.init.orthogonal_(torch.empty(sum(map(len, scales)), FEATURE_WIDTH))
    return torch.cat(scales)[:, None] * rotation * FEATURE_WIDTH**0.5


class StackLearner(Learner):
    name: ClassVar[str] = "stack"
    landmarks: dict[int, int]
    """Each kernel expert's number of landmarks, by its block."""
    linear: list[int]
    """The blocks that have a linear expert."""
    trees: dict[int, tuple[int, int, int, int]]
    """The rounds, outputs, nodes and depth of any trees, by their block."""
    network: NetworkLearner | None
    components: int

    @classmethod
    def of(cls, stack: Stack, plan: Settings, classes: int) -> StackLearner:
        experts: Any = stack.panel.by_kind
        return cls(
            landmarks={n: len(x.landmarks) for n, x in experts.get("kernel", {}).items()},
            linear=list(experts.get("linear", {})),
            trees={n: x.shape for n, x in experts.get("trees", {}).items()},
            network=NetworkLearner.for_plan(plan) if stack.panel.network else None,
            components=len(stack.projection) - classes,
        )

    def build(
        self, views: list[View], examples: list[Tensor], class_count: int, encoders: Encoders
    ) -> nn.Module:
        embedder, joint = _embedder(views, examples), len(views)
        widths = {n: view.width for n, view in embedder.embedded.items()}
        widths[joint] = sum(widths.values())
        point_widths = {n: view.point_width for n, view in embedder.embedded.items()}
        point_widths[joint] = embedder.hashing.width
        experts: dict[str, dict[int, nn.Module]] = {
            "kernel": {
                n: KernelExpert.blank(point_widths[n], count, class_count)
                for n, count in self.landmarks.items()
            },
            "linear": {n: LinearExpert(torch.zeros(widths[n], class_count)) for n in self.linear},
            "trees": {n: TreeExpert(*shape, class_count) for n, shape in self.trees.items()},
        }
        network = self.network and self.network.build(views, examples, class_count, encoders)
        assert network is None or isinstance(network, Network)
        panel = Panel(embedder, {kind: x for kind, x in experts.items() if x}, network)
        combiner = Combiner(len(views), len(panel.kinds), class_count)
        return Stack(panel, combiner, torch.zeros(class_count + self.components, FEATURE_WIDTH))

    @classmethod
    def complete(cls, context: FitContext, settings: Settings, split: Split) -> Settings:
        return complete_stack(context, settings, split)

    @classmethod
    def plan(
        cls, context: FitContext, settings: Settings, split: Split, budget: Budget
    ) -> Settings:
        settings = choose_encoder(context, settings.updated({"model.learner": cls.name}), split)
        if settings.budget is None:
            return complete_stack(context, settings, split)
        return stack_within(context, settings, split, settings.budget, budget)

    @classmethod
    def describe(cls, plan: Settings) -> str:
        return "a stack of experts"

    @classmethod
    @torch.no_grad()
    def fit(cls, context: FitContext, plan: Settings, split: Split, stage: Stage) -> Fitted:
        began, runtime = time.monotonic(), context.runtime
        loaders = context.loaders(plan, split.development)
        views, classes = [loader.view for loader in loaders], len(context.dataset.classes)
        task = make_task(context, plan, split, one_fold=trains_encoders(views))
        with runtime.seeded(plan.seed, "experts"), one_thread("blas"):
            embedder = _embedder(views, [x.view.blank_features(x.preprocessor) for x in loaders])
            with context.progress.task("Fitting experts", len(embedder.embedded) + 2) as advance:
                blocks = fit_blocks(embedder, loaders, task, plan.stack, advance)
        trained = []
        if "network" in plan.stack.kinds:
            trained = train_networks(context, plan, loaders, task, stage)
        *fold_panels, panel = (
            Panel(embedder, _experts(blocks, n), trained[n].trainer.network if trained else None)
            for n in range(task.fold_count + 1)
        )
        if not panel.kinds:
            raise InputError("setting stack.experts: none of these suits this data; add linear")
        del blocks
        combiner = Combiner(len(views), len(panel.kinds), classes)
        combiner.log_prior.copy_(task.prior.log())
        with runtime.seeded(plan.seed, "combiner"), one_thread("blas"):
            is_held_out = bool((task.folds >= 0).sum() >= MIN_HELD_OUT)
            if not is_held_out:  # then answers on seen rows must do
                fold_panels, task = [panel], task.as_one_fold()
            clean, corrupted = held_out_answers(
                [x.to(runtime.device) for x in fold_panels], loaders, task
            )
            fit_combiner(combiner, clean, corrupted)
            projection = _projection(combiner(clean.answers), clean.answers.components)
            final = panel.to(runtime.device)
            sharpness = 1.0 if trained else sharpening(fold_panels[0], final, loaders, task)
            held_out = held_out_logits(combiner, clean, task, sharpness) if is_held_out else None
        # Processes may round differently, so all take the first one's result.
        stack = runtime.on_main(lambda: Stack(panel.cpu(), combiner, projection))
        table = _expert_table(stack, clean, views)  # while the stack is on the CPU
        fitted = Fitted(
            cls.of(stack, plan, classes),
            context.classifier(loaders, stack),
            loaders,
            task.rows,
            plan,
            experts=table,
            held_out=held_out,
        )
        fitted.samples_per_second = len(task) / (time.monotonic() - began)
        if trained:
            fitted.curves = {"final": trained[-1].history.curve}
            if trained[0] is not trained[-1]:
                fitted.curves["trial"] = trained[0].history.curve
        return fitted


def _expert_table(stack: Stack, clean: HeldOut, views: list[View]) -> list[dict[str, Any]]:
    """For the report: each block's held-out accuracy, its weight, and its experts' shares in it."""
    combiner, scores, table = stack.combiner, clean.answers.scores, []
    predicted = (combiner.evidence(scores) + combiner.log_prior).argmax(2)
    correct = predicted == clean.task.labels[:, None]
    sizes = scores.var(3, correction=0).mean(0).sqrt() * combiner.expert_weights
    for block, weight in enumerate(combiner.block_weights.tolist()):
        shares = (sizes[block] / sizes[block].sum().clamp_min(1e-12)).tolist()
        entry = {"view": views[block].name if block < len(views) else None, "weight": weight}
        entry["accuracy"] = correct[:, block].double().mean().item()
        table.append(entry | {"shares": dict(zip(stack.panel.kinds, shares, strict=True))})
    return table
