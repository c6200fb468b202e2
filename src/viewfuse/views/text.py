"""Free text in any script, as TF-IDF weights of its words and pairs of words."""

import re
from collections import Counter
from functools import lru_cache
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from viewfuse.data import Rows, ViewData
from viewfuse.formats.words import STEM_LENGTH, terms
from viewfuse.models.backbones import Weights
from viewfuse.models.scaling import Chunks
from viewfuse.settings import ColumnType, Settings
from viewfuse.views.column import ColumnView
from viewfuse.views.decoding import Batches
from viewfuse.views.preprocessor import Preprocessor

MAX_TERMS = 8192
EXCERPT_LENGTH = 240
MIN_SAMPLES_PER_TERM = 2  # one that a single sample has could name a person, and teaches nothing
MAX_CHARACTERS, VOCABULARY_ROWS = 100_000, 20_000


@lru_cache(VOCABULARY_ROWS // 2)  # planning, fitting and testing each read the same texts
def _terms_of(text: str) -> list[str]:
    return terms(text[:MAX_CHARACTERS])


class TfIdf(nn.Module):
    """Counts to weights whose mean square is 1, as that of standardised features is."""

    idf: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("idf", torch.ones(width))

    def fit(self, chunks: Chunks) -> None:
        totals, count = torch.zeros(len(self.idf)), 0
        for chunk in chunks():
            totals += chunk.sign().sum(0)
            count += len(chunk)
        self.idf.copy_(((1 + count) / (1 + totals)).log() + 1)

    def forward(self, counts: Tensor) -> Tensor:
        weights = counts.to(self.idf.dtype).sqrt().mul_(self.idf)
        return weights.mul_(
            len(self.idf) ** 0.5 / weights.norm(dim=1, keepdim=True).clamp_min(1e-6)
        )


class Text(ColumnView):
    """A raw batch counts each term of the vocabulary. Text with none of them is missing."""

    kind: ClassVar[str] = "text"
    column_type: ClassVar[ColumnType] = "text"
    corruptions: ClassVar[dict[str, str]] = {"garbled": "half of the words changed"}
    description: ClassVar[str] = "text"
    keeps_distances: ClassVar[bool] = True
    caller_steps: ClassVar[str] = "count the terms of the vocabulary, as run.inputs does"
    vocabulary: list[str]

    @classmethod
    def from_cells(cls, cells: pd.Series) -> Any:
        return np.array([None if pd.isna(x) else str(x).strip() or None for x in cells], object)

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        rows = rows[data.present[rows]]
        distinct = dict.fromkeys(data.values[rows[:: len(rows) // VOCABULARY_ROWS + 1]])
        counts = Counter(chain.from_iterable(dict.fromkeys(_terms_of(text)) for text in distinct))
        common = [term for term, n in counts.most_common(MAX_TERMS) if n >= MIN_SAMPLES_PER_TERM]
        return cls(name=name, vocabulary=sorted(common) or [""])

    def open(self, data: ViewData, memory: float) -> Batches:
        places = {term: place for place, term in enumerate(self.vocabulary)}
        found = [
            np.array([places[t] for t in _terms_of(text or "") if t in places], np.int32)
            for text in data.values
        ]
        starts = np.cumsum([0, *map(len, found)])
        ones, shape = np.ones(starts[-1], np.float32), (len(found), len(places))
        counts = sp.csr_array((ones, np.concatenate(found), starts), shape)
        return lambda rows: torch.from_numpy(counts[rows].toarray())

    def example(self, count: int = 2) -> Tensor:
        return torch.zeros(count, len(self.vocabulary))

    def preprocessor(self, weights: Weights) -> Preprocessor:
        return Preprocessor(TfIdf(len(self.vocabulary)))

    def describe(self, data: ViewData, settings: Settings) -> str:
        lengths = [len(text) for text in data.values[data.present]]
        return f"about {np.median(lengths):,.0f} characters; {len(self.vocabulary):,} terms"

    def describe_encoder(self, settings: Settings) -> str:
        return "TF-IDF"

    def notes_on_data(self, data: ViewData, settings: Settings | None = None) -> list[str]:
        count = sum(len(text) > MAX_CHARACTERS for text in data.values[data.present])
        note = f"Of {count} texts in {self.name}, the first {MAX_CHARACTERS:,} characters are read."
        return [note] if count else []

    def notes_on_new(self, data: ViewData) -> list[str]:
        known, texts = set(self.vocabulary), data.values[data.present]
        count = sum(known.isdisjoint(_terms_of(text)) for text in texts)
        note = f"{count} texts in {self.name} have no word that it knows, and count as missing."
        return [*self.notes_on_data(data), *([note] if count else [])]

    def excerpt(self, data: ViewData, row: int) -> str:
        text = data.values[row] or ""
        return text if len(text) <= EXCERPT_LENGTH else text[:EXCERPT_LENGTH] + "..."

    def feature_titles(self) -> list[str]:
        """A stem, which stands for all words that start with it, ends in *."""
        return [re.sub(rf"(?<=^\S{{{STEM_LENGTH}}})-$", "*", term) for term in self.vocabulary]

    def outline(self, features: Tensor) -> Tensor:
        """Only whether it has any known word. The vocabulary fits the training texts so closely
        that, by their features, too many new ones would seem odd.
        """
        return features.any(1).to(features.dtype)[:, None, None]

    def oddness(self, data: ViewData, rows: Rows) -> Any:
        """The shares of its terms that are unknown, and that repeat the commonest one. A short
        text's are shrunk towards 0.
        """
        known, shares = set(self.vocabulary), np.zeros((len(rows), 2))
        for own, text in zip(shares, data.values[rows], strict=True):
            counts = Counter(term for term in _terms_of(text or "") if " " not in term)
            unknown = sum(count for term, count in counts.items() if term not in known)
            own[:] = np.divide([unknown, max(counts.values(), default=1) - 1], counts.total() + 2)
        return shares

    @property
    def noise_scale(self) -> float:
        return 0.3

    def corrupt(self, scaled: Tensor, corruption: str, amount: float | None = None) -> Tensor:
        """Half of the vocabulary's terms are taken for other ones."""
        order = torch.arange(scaled.shape[1])
        moved = torch.randperm(len(order))[: len(order) // 2]
        order[moved.sort().values] = moved
        return scaled[:, order.to(scaled.device)]
