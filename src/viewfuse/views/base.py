"""What every kind of view provides. Code outside `views` knows views only through this class."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from viewfuse.data import Digests, Rows, ViewData, item_digest
from viewfuse.models.backbones import Weights
from viewfuse.settings import EncoderPrecision, Section, Settings, TrainSettings
from viewfuse.views.augmentation import Warp
from viewfuse.views.decoding import Batches, DecodedBatches
from viewfuse.views.frozen import FrozenEncoder
from viewfuse.views.preprocessor import Preprocessor

EncoderMode = Literal["none", "frozen", "fine-tuned", "from scratch"]


class View(Section):
    """One view of a model. Its fields are fitted on training rows, and saved with the run.

    A new kind needs `kind`, `fit`, `decode`, `example` and `preprocessor`. The rest have defaults.

    A *raw batch* is what decoding gives, and what an exported model takes. The preprocessor turns
    it into *features*, in which a sample that lacks the view is all zeros.
    """

    kind: ClassVar[str]
    suffixes: ClassVar[set[str]] = set()
    """Of the files that can hold one sample of this kind."""
    usual_name: ClassVar[str] = "image"
    """Of a view that a folder of such files gives."""
    reads_tables: ClassVar[bool] = False
    """Whether a CSV file can be one sample, too."""
    keeps_distances: ClassVar[bool] = False
    """Whether its features are scaled as they should be, so that a learner leaves them so."""
    corruptions: ClassVar[dict[str, str]] = {"noisy": "noise of twice each feature's deviation"}
    """Each one's name, and what it does to a sample."""
    description: ClassVar[str] = "features"
    """What a report says that the view holds."""
    has_slots: ClassVar[bool] = False
    """Whether a sample is any number of like parts, along the batch's second axis."""
    caller_steps: ClassVar[str] = "decode, as run.inputs does"
    """The steps from a file to a raw batch, which an exported model leaves to its caller."""
    name: str

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        """Whether `values` look like this kind. A guess worth telling is added to `notes`."""
        return False

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        """The values of a `ViewData` in the form that this kind reads."""
        return values

    @classmethod
    def unpack(cls, name: str, data: ViewData, notes: list[str]) -> dict[str, ViewData]:
        """The views in `data`, if one file can hold several."""
        return {name: data}

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        raise NotImplementedError

    def decode(self, item: Any) -> NDArray[Any]:
        """One sample of a raw batch. It raises `InputError` for a damaged file."""
        raise NotImplementedError

    def example(self, count: int = 2) -> Tensor:
        """A raw batch in which the view is missing."""
        raise NotImplementedError

    def preprocessor(self, weights: Weights) -> Preprocessor:
        """Not yet fitted. `weights` says where a frozen encoder's come from."""
        raise NotImplementedError

    def trainable_encoder(self, weights: Weights) -> nn.Module | None:
        """A module from features to vectors, or None if the features are vectors already."""
        return None

    def open(self, data: ViewData, memory: float) -> Batches:
        """Serve raw batches of `data`, keeping at most `memory` bytes of decoded files."""
        return DecodedBatches(self.decode, data.values, self.example(1)[0].numpy(), memory)

    def in_precision(self, precision: EncoderPrecision) -> Self:
        """With that arithmetic in any frozen encoder that offers a choice."""
        return self

    def for_device(self, raw: Tensor) -> Tensor:
        """A raw batch in a type that every device has, as float64 is not."""
        return raw

    def checker(self, data: ViewData) -> Callable[[Any], int]:
        """A function that opens one of the data's items, as `decode` would, and gives a digest
        that is equal for items with the same content.
        """

        def check(item: Any) -> int:
            self.decode(item)
            return item_digest(item)

        return check

    def sample_digests(self, data: ViewData, raw: Batches) -> Digests:
        """Of what the model reads of each sample, so that it can recognise one later."""
        return data.digests

    def notes_on_data(self, data: ViewData, settings: Settings) -> list[str]:
        """What was guessed about the training data, or is not read of it."""
        return []

    def notes_on_fit(self, preprocessor: Preprocessor) -> list[str]:
        """What fitting found in the training rows that a user should know."""
        return []

    def notes_on_new(self, data: ViewData) -> list[str]:
        """What new data holds that the view cannot use."""
        return []

    def accepts(self, kind: str) -> bool:
        """Whether new data of that kind can stand for this view."""
        return kind == self.kind

    def missing(self, count: int) -> ViewData:
        """Data in which no sample has this view."""
        return ViewData(self.kind, [None] * count)

    def blank_features(self, preprocessor: Preprocessor) -> Tensor:
        """Zeros shaped like two samples' features, without running a costly step."""
        scaled = torch.zeros_like(
            copy.deepcopy(preprocessor.scale).cpu()(self.for_device(self.example()))
        )
        if isinstance(encoder := preprocessor.encode, FrozenEncoder):
            return scaled.new_zeros(*scaled.shape[: -encoder.item_ndim], encoder.width)
        if (width := getattr(encoder, "width", None)) is not None:
            return scaled.new_zeros(len(scaled), width)
        return self.augment(scaled, None)

    def describe(self, data: ViewData, settings: Settings) -> str:
        """What `inspect` says of the view."""
        return f"samples of shape {tuple(self.example().shape[1:])}"

    def describe_encoder(self, settings: Settings) -> str:
        return ""

    def thumbnail(self, sample: NDArray[Any]) -> Image.Image | None:
        """A small image of one sample of a raw batch, if this kind can be shown."""
        return None

    def excerpt(self, data: ViewData, row: int) -> str:
        """The start of a sample, if this kind can be quoted."""
        return ""

    def occlusions(self, sample: Tensor) -> Tensor | None:
        """A raw batch of one sample as it is, and then with each of some regions covered. It is
        None unless this kind has heat maps.
        """
        return None

    def heat_map(self, sample: Tensor, falls: Tensor) -> Image.Image:
        """The sample, coloured by how much a score `falls` with each of the `occlusions`."""
        raise NotImplementedError

    def feature_columns(self) -> list[str]:
        """For each feature, the column that it comes from. It is empty unless they are columns."""
        return []

    def feature_titles(self) -> list[str]:
        """For each feature, what a reader would call it. It is empty if they have no names."""
        return []

    def outline(self, features: Tensor) -> Tensor:
        """(batch, parts, width): vectors by which to tell whether a sample looks familiar."""
        return features.flatten(2) if self.has_slots else features.flatten(1)[:, None]

    def oddness(self, data: ViewData, rows: Rows) -> NDArray[Any]:
        """(rows, any number): measures of strangeness, from 0 to about 1, that features hide."""
        return np.zeros((len(rows), 0))

    @property
    def input_name(self) -> str:
        """Its name in an exported model, where the outputs' names are taken."""
        return f"{self.name}_in" if self.name in ("features", "probabilities") else self.name

    @property
    def source(self) -> str:
        """The view whose data it reads, which is another one if it is a second look at that."""
        return self.name

    @property
    def titles(self) -> list[str]:
        """The table columns that it reads by name."""
        return []

    @property
    def column_count(self) -> int | None:
        """How many columns one sample has, if it is a row of a table."""
        return None

    @property
    def takes_items(self) -> bool:
        """Whether a sample is one item, such as a file or a text, and not a list of parts."""
        return not (self.column_count or self.has_slots)

    @property
    def suits_trees(self) -> bool:
        """Whether thresholds on single features mean something."""
        return bool(self.column_count)

    @property
    def is_traceable(self) -> bool:
        """Whether the quicker of the two ONNX exporters is known to get it right."""
        return not self.encoder_passes

    @property
    def encoder_mode(self) -> EncoderMode:
        return "none"

    @property
    def caches_features(self) -> bool:
        """Whether preprocessing is slow enough to be done only once in a job."""
        return self.encoder_mode == "frozen"

    @property
    def encoder_passes(self) -> int:
        """How many times one sample runs through the encoder."""
        return 0 if self.encoder_mode == "none" else 1

    @property
    def pretrained_passes(self) -> int:
        return self.encoder_passes if self.encoder_mode in ("frozen", "fine-tuned") else 0

    @property
    def sample_cost(self) -> int:
        """Roughly how many numbers one sample takes on its way in, for sizing batches."""
        return int(np.prod(self.example(1).shape))

    @property
    def noise_scale(self) -> float:
        """The spread of the noise added in training, relative to that for standardised values."""
        return 1.0

    def augment(self, features: Tensor, warp: Warp | None) -> Tensor:
        """Vary a training batch by the samples' shared `warp`, or without one crop a test batch."""
        return features

    def corrupt_for_training(self, features: Tensor, settings: TrainSettings) -> Tensor:
        """Corrupt some samples of an augmented batch in the ways particular to this kind."""
        return features

    def corrupt(self, scaled: Tensor, corruption: str, amount: float | None = None) -> Tensor:
        """Apply one of `corruptions` to a whole scaled batch, to measure robustness."""
        return scaled + (amount or 2.0) * torch.randn_like(scaled)
