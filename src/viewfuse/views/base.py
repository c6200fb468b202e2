"""What every kind of view provides."""

from collections.abc import Callable
from typing import ClassVar, Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from viewfuse.config import Config, TrainOptions
from viewfuse.models.fusion import Trunk
from viewfuse.views.augment import Warp
from viewfuse.views.column import Column, Rows

Store = Callable[[Rows], Tensor]
"""Gives a batch of samples, from memory or from disk."""


class Reader(nn.Module):
    """A view's fitted, untrained steps, from a stored batch to what the network reads.

    Damage is simulated after `scale`. `embed` may be costly, and is then computed only once.
    """

    def __init__(
        self, scale: nn.Module, embed: nn.Module | None = None, finish: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.scale = scale
        self.embed = nn.Identity() if embed is None else embed
        self.finish = nn.Identity() if finish is None else finish

    def forward(self, batch: Tensor) -> Tensor:
        return self.finish(self.embed(self.scale(batch)))


class View(BaseModel):
    """One view's settings, fitted on training rows and saved with the run."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    kind: ClassVar[str]
    damages: ClassVar[tuple[str, ...]] = ("noisy",)
    outside: ClassVar[str]
    """The steps from a file to a stored batch, which an exported model leaves to its caller."""
    name: str

    @classmethod
    def fit(cls, name: str, column: Column, rows: Rows, config: Config) -> Self:
        raise NotImplementedError

    def open(self, column: Column, memory: float) -> Store:
        """Serve `column` by the batch, holding at most `memory` bytes of decoded files."""
        raise NotImplementedError

    def describe(self, column: Column, config: Config) -> str:
        """What `inspect` says of the view."""
        raise NotImplementedError

    def example(self, count: int = 2) -> Tensor:
        """A stored batch in which the view is missing."""
        raise NotImplementedError

    def reader(self, config: Config, fresh: bool) -> Reader:
        """`fresh` asks for pretrained weights; a saved run brings its own."""
        raise NotImplementedError

    def blank(self, reader: Reader) -> Tensor:
        """Zeros shaped like `reader`'s output for two samples."""
        return torch.zeros(self.example().shape)

    def trunk(self, example: Tensor, config: Config, fresh: bool, own: nn.Module | None) -> Trunk:
        """The first trained stage, for batches like `example`. `own` is the user's module."""
        raise NotImplementedError

    @property
    def input_name(self) -> str:
        """Its name in an exported model, where the outputs' names are taken."""
        return f"{self.name}_in" if self.name in ("features", "probabilities") else self.name

    @property
    def embeds_once(self) -> bool:
        return False

    @property
    def backbone_passes(self) -> int:
        """How many pictures of one sample go through a timm backbone."""
        return 0

    @property
    def sample_cost(self) -> int:
        """Roughly how many numbers one sample takes on its way in, for sizing batches."""
        return self.example(1).numel()

    def augment(self, batch: Tensor, warp: Warp | None) -> Tensor:
        """Vary a training batch by the samples' shared `warp`, or without one crop a test batch."""
        return batch

    def spoil(self, batch: Tensor, options: TrainOptions) -> Tensor:
        """Damage an augmented training batch in the ways particular to this kind."""
        return batch

    def damage(self, batch: Tensor, kind: str, amount: float | None = None) -> Tensor:
        """Spoil a scaled batch by one of `damages`, to measure robustness."""
        return batch + (amount or 2.0) * torch.randn_like(batch)
