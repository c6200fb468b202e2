"""A whole learner in one file: the nearest class mean, over the views that a sample has."""

from typing import ClassVar

import torch
from torch import nn

from viewfuse.learners import Fitted, Learner
from viewfuse.models.network import Output


class ClassMeans(nn.Module):
    def __init__(self, classes, width):
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))

    def forward(self, views):
        features = torch.cat(views, 1)
        present = torch.cat([(x != 0).any(1, keepdim=True).expand_as(x) for x in views], 1)
        distances = ((features[:, None] - self.means).square() * present[:, None]).sum(2)
        return Output(-distances, features)


class NearestMean(Learner):
    name: ClassVar[str] = "nearest-mean"
    width: int

    @classmethod
    def fit(cls, context, plan, split, stage):
        rows = split.development
        loaders = context.loaders(plan, rows)
        features = torch.cat([loader.features(loader.load(rows)) for loader in loaders], 1)
        head = ClassMeans(len(context.dataset.classes), features.shape[1])
        for label, mean in enumerate(head.means):
            mean.copy_(features[context.targets[rows] == label].mean(0))
        classifier = context.classifier(loaders, head)
        return Fitted(cls(width=features.shape[1]), classifier, loaders, rows, plan)

    def build(self, views, examples, class_count, encoders):
        return ClassMeans(class_count, self.width)
