"""A second view of each text, through a frozen pretrained sentence encoder."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from viewfuse.data import Dataset, Rows, ViewData
from viewfuse.errors import InputError
from viewfuse.models.backbones import Weights
from viewfuse.models.sentences import (
    DEFAULT_SENTENCE_ENCODER,
    MAX_TOKENS,
    SentenceEncoder,
    fetch_description,
)
from viewfuse.settings import Settings
from viewfuse.views.base import EncoderMode, View
from viewfuse.views.decoding import Batches
from viewfuse.views.preprocessor import Preprocessor
from viewfuse.views.text import Text

SUFFIX = " meaning"
CHARACTERS_PER_TOKEN, HIDDEN_NUMBERS = 4, 384
TOKENS_PER_SECOND, START_SECONDS = 1500, 30  # of the default encoder, on a laptop
BUDGET_SHARE = 0.5


class Meaning(View):
    """A raw batch is int64 (samples, tokens): each token's id plus one, and then zeros."""

    kind: ClassVar[str] = "meaning"
    corruptions: ClassVar[dict[str, str]] = Text.corruptions
    description: ClassVar[str] = "text"
    caller_steps: ClassVar[str] = "tokenize, add 1 to each id, and pad with zeros"
    encoder: str
    config: dict[str, Any]
    tokenizer: str

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        encoder = settings.text.encoder or DEFAULT_SENTENCE_ENCODER
        config, tokenizer = fetch_description(encoder)
        return cls(name=name, encoder=encoder, config=config, tokenizer=tokenizer)

    def open(self, data: ViewData, memory: float) -> Batches:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)

        def batch(rows: Rows) -> Tensor:
            tokens = np.zeros((len(rows), MAX_TOKENS), np.int64)
            for place in np.flatnonzero(data.present[rows]):
                ids = tokenizer.encode(data.values[rows[place]][: 20 * MAX_TOKENS]).ids
                tokens[place, : len(ids)] = np.add(ids, 1)
            return torch.from_numpy(tokens)

        return batch

    def example(self, count: int = 2) -> Tensor:
        return torch.zeros(count, MAX_TOKENS, dtype=torch.int64)

    def preprocessor(self, weights: Weights) -> Preprocessor:
        encoder = SentenceEncoder(self.encoder, self.config, weights.pretrained)
        return Preprocessor.frozen(nn.Identity(), encoder, self.example())

    def describe(self, data: ViewData, settings: Settings) -> str:
        return f"the first {MAX_TOKENS} tokens of {self.source}"

    def describe_encoder(self, settings: Settings) -> str:
        return f"{self.encoder}, frozen"

    @property
    def source(self) -> str:
        return self.name.removesuffix(SUFFIX)

    @property
    def encoder_mode(self) -> EncoderMode:
        return "frozen"

    @property
    def sample_cost(self) -> int:
        return MAX_TOKENS * HIDDEN_NUMBERS

    def corrupt(self, scaled: Tensor, corruption: str, amount: float | None = None) -> Tensor:
        """Half of the tokens become their neighbours in the vocabulary."""
        is_hit = torch.rand(scaled.shape).to(scaled.device) < 0.5
        return torch.where(is_hit & (scaled > 1), scaled - 1, scaled)


def _fits_budget(texts: list[ViewData], settings: Settings) -> bool:
    lengths = [len(text) for data in texts for text in data.values[data.present]]
    tokens = np.minimum(np.array(lengths) / CHARACTERS_PER_TOKEN, MAX_TOKENS).sum()
    seconds = START_SECONDS + tokens / TOKENS_PER_SECOND
    return bool(seconds < BUDGET_SHARE * 60 * (settings.budget or 0))


def with_meanings(dataset: Dataset, settings: Settings) -> Dataset:
    """Add these views where an encoder is named, or is at hand and the budget allows it."""
    texts = {name: data for name, data in dataset.views.items() if data.kind == Text.kind}
    if not texts or settings.text.encoder == "none" or settings.data.only:
        return dataset
    if settings.text.encoder is None:
        is_allowed = settings.model.pretrained and _fits_budget([*texts.values()], settings)
        if not (is_allowed and find_spec("transformers")):
            return dataset
        try:
            fetch_description(DEFAULT_SENTENCE_ENCODER)
        except InputError as error:
            return dataset.with_notes(f"Going on without a sentence encoder: {error}")
    meanings = {name + SUFFIX: ViewData(Meaning.kind, data.values) for name, data in texts.items()}
    return replace(dataset, views=dataset.views | meanings)
