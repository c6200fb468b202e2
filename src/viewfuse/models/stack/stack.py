"""A panel of experts and its combiner, as one module."""

from collections import Counter

import torch
from torch import Tensor, nn

from viewfuse.models.network import Output
from viewfuse.models.stack.combiner import Combiner
from viewfuse.models.stack.experts import TreeExpert
from viewfuse.models.stack.panel import Panel, full_precision


class Stack(nn.Module):
    """Its fused features are the class evidence beside the views' principal components, turned by
    a fixed `projection` to the same width for any data.
    """

    projection: Tensor

    def __init__(self, panel: Panel, combiner: Combiner, projection: Tensor) -> None:
        super().__init__()
        self.panel, self.combiner = panel, combiner
        self.register_buffer("projection", projection)

    def forward(self, views: list[Tensor]) -> Output:
        answers = self.panel(views)
        with full_precision(answers.scores):
            logits = self.combiner(answers)
            features = torch.cat([logits, answers.components], 1) @ self.projection
            return Output(logits, features, None, self.combiner.alone(answers).transpose(0, 1))

    def stepwise_columns(self) -> list[tuple[int, int]]:
        """The view and the feature of what any trees split on, most used first. No gradient shows
        the effect of those.
        """
        embedded, used = self.panel.embedder.embedded, []
        for trees in self.panel.by_kind.get("trees", {}).values():
            assert isinstance(trees, TreeExpert)
            is_split = trees.children_of[::2] != trees.children_of[1::2]
            counts = Counter(trees.column[is_split].tolist())
            places = [(n, column) for n, view in embedded.items() for column in range(view.width)]
            used += [places[column] for column, _ in counts.most_common()]
        return used
