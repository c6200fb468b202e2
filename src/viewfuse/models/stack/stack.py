"""A panel of experts and its combiner, as one module."""

import torch
from torch import Tensor, nn

from viewfuse.models.network import Output
from viewfuse.models.stack.combiner import Combiner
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
            return Output(logits, torch.cat([logits, answers.components], 1) @ self.projection)
