"""A whole kind of view in one file: a DNA sequence per file, through a frozen encoder."""

from typing import ClassVar

import numpy as np
import torch
from torch import nn

from viewfuse.data import first_path
from viewfuse.views import Preprocessor, View


class MotifCounts(nn.Module):
    """Stands for a pretrained model: fixed filters, averaged along the sequence."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(4, 16, 2), nn.ReLU())

    def forward(self, bases):
        return self.layers(bases).mean(2)


class Sequence(View):
    kind: ClassVar[str] = "dna"
    suffixes: ClassVar[set[str]] = {".dna"}
    length: int

    @classmethod
    def recognises(cls, name, values, notes):
        return first_path(values).suffix in cls.suffixes

    @classmethod
    def fit(cls, name, data, rows, settings):
        return cls(name=name, length=len(first_path(data.take(rows).values).read_text()))

    def decode(self, item):
        letters = np.array(list(item.read_text().ljust(self.length)[: self.length]))
        return (letters == np.array(list("ACGT"))[:, None]).astype(np.float32)

    def example(self, count=2):
        return torch.zeros(count, 4, self.length)

    def preprocessor(self, weights):
        return Preprocessor.frozen(nn.Identity(), MotifCounts(), self.example())

    @property
    def encoder_mode(self):
        return "frozen"
