"""Every setting, as a TOML file gives it. `None` means that viewfuse chooses."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from viewfuse.errors import InputError

Overrides = Mapping[str, Any]
"""Settings to change, by nested or dotted keys."""
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
ColumnType = Literal["number", "category", "text", "date"]
ExpertKind = Literal["kernel", "linear", "trees", "network"]
EncoderPrecision = Literal["float32", "bfloat16", "int8"]
TrainingPrecision = Literal["float32", "bfloat16", "float16"]
Side = Annotated[int, Field(ge=8, le=2048)]


def _not_one(folds: int) -> int:
    if folds == 1:
        raise ValueError("give 2 or more, or 0 for one held-out split")
    return folds


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def updated(self, changes: Overrides) -> Self:
        """A copy with some settings replaced. Keys may be nested or dotted."""
        values = self.model_dump()
        for key, value in flatten(changes).items():
            *parents, leaf = key.split("\0")
            table = values
            for parent in parents:
                if not isinstance(table.get(parent), dict):
                    table[parent] = {}
                table = table[parent]
            table[leaf] = value
        try:
            return self.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            unknown = first["type"] == "extra_forbidden"
            problem = "there is no such setting" if unknown else first["msg"].lower()
            problem = problem.removeprefix("value error, ")
            raise InputError(f"setting {'.'.join(map(str, first['loc']))}: {problem}") from None

    def with_defaults(self, defaults: Overrides) -> Self:
        """A copy that takes `defaults` for the dotted keys that the user has not changed."""
        current, unchanged = (flatten(part.model_dump(), ".") for part in (self, Settings()))
        open_keys = [key for key in defaults if key in current and current[key] == unchanged[key]]
        return self.updated({key: defaults[key] for key in open_keys})


def flatten(values: Mapping[str, Any], separator: str = "\0") -> dict[str, Any]:
    """Nested tables as one. Only top-level keys split at dots, since view names may hold some."""

    def leaves(path: list[str], value: Any) -> list[tuple[str, Any]]:
        if isinstance(value, Mapping) and value:
            return [leaf for key in value for leaf in leaves([*path, key], value[key])]
        return [(separator.join(path), value)]

    return dict(leaf for key, value in values.items() for leaf in leaves(key.split("."), value))


class ReadSettings(Section):
    """How files become a dataset. A run saves these, so they are part of its format."""

    label: str | None = None
    id: str | None = None
    group: str | None = None
    split: str | None = None
    ignore: list[str] = []
    keep: list[str] = []
    types: dict[str, ColumnType] = {}
    missing: list[str] = []
    exact_labels: bool = False
    views: dict[str, list[str]] = {}
    kinds: dict[str, str] = {}
    only: list[str] = []
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    encoding: str | None = None
    header: bool | None = None
    samples_in: Literal["rows", "columns"] | None = None
    trial: Count = 1

    @property
    def vouched_titles(self) -> list[str]:
        """The columns that are features whatever they look like: kept, or named in a view."""
        named = [title for titles in self.views.values() for title in titles if "*" not in title]
        return [*self.keep, *named]


class DataSettings(ReadSettings):
    skip_unreadable: bool = False
    positive: str | bool | int | None = None
    split_by: str | None = None
    test_share: Share = 0.2
    validation_share: Share | None = None
    max_samples: Count | None = None
    memory_gb: Weight = 2.0


class ImageSettings(Section):
    size: Side | None = None
    crop: Side | None = None
    resize: Literal["stretch", "cover"] = "stretch"
    augment: Literal["none", "shift", "affine"] | None = None
    flip: bool | None = None
    preprocess: Literal["none", "mean", "zca", "lcn"] = "none"
    backbone_size: Side | None = None
    precision: EncoderPrecision | None = None
    denoise: bool = True


class DepthSettings(Section):
    encoding: Literal["plain", "sunrgbd"] = "plain"
    metres_per_unit: Positive | None = None
    intrinsics: tuple[Positive, Positive, float, float] | None = None
    relief: bool = True


class MeshSettings(Section):
    views: Annotated[int, Field(ge=1, le=360)] | None = None
    up: Literal["x", "y", "z"] | None = None

    @property
    def view_count(self) -> int:
        return self.views or 12


class TextSettings(Section):
    encoder: str | None = None


class SeriesSettings(Section):
    time_axis: Literal["first", "last"] | None = None


class ModelSettings(Section):
    name: str = "auto"
    learner: Literal["stack", "fusion"] | None = None
    backbones: dict[str, str] = {}
    pretrained: bool = True
    weights: str | None = None
    finetune: bool | None = None
    width: Annotated[int, Field(ge=2, le=16384)] = 256
    dropout: Share | None = None
    block_dropout: Share = 0.0
    pooling: Literal["ring", "max"] = "ring"
    view_heads: bool = True


class TrainSettings(Section):
    epochs: Count | None = None
    steps: Count | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Positive | None = None
    rate_factors: dict[str, Weight] | None = None
    milestones: list[Share] | None = None
    weight_decay: Weight = 0.05
    label_smoothing: Share = 0.05
    class_balance: Annotated[float, Field(ge=0, le=1)] = 0.0
    view_dropout: Share = 0.15
    damage: Share = 0.2
    refit: bool | None = None
    precision: TrainingPrecision | None = None
    checkpoint_seconds: Weight = 10.0


class StackSettings(Section):
    experts: Annotated[list[ExpertKind], Field(min_length=1)] | None = None
    kernel_rows: Annotated[int, Field(ge=100)] = 60_000

    @property
    def kinds(self) -> list[ExpertKind]:
        return self.experts or []


class RegularizerSettings(Section):
    layer: str | None = None
    lam: Weight | None = None
    strength: Weight = 1.0
    partitions: Count | None = None
    k1: Count | None = None
    k2: Count | None = None
    sigma2: Positive | None = None


class Settings(Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    budget: Positive | None = None
    folds: Annotated[int, Field(ge=0), AfterValidator(_not_one)] | None = None
    data: DataSettings = DataSettings()
    images: ImageSettings = ImageSettings()
    depth: DepthSettings = DepthSettings()
    mesh: MeshSettings = MeshSettings()
    text: TextSettings = TextSettings()
    series: SeriesSettings = SeriesSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    stack: StackSettings = StackSettings()
    regularizers: dict[str, RegularizerSettings] | None = None

    def updated(self, changes: Overrides) -> Self:
        """Giving any setting of the network, even at its default, asks for that learner."""
        settings, given = super().updated(changes), flatten(changes, ".")
        if settings.model.name == "stack":  # as in --model stack
            return settings.updated({"model.name": "auto", "model.learner": "stack"})
        if settings.model.learner or "model.learner" in given or not _sets_network(given):
            return settings
        return settings.updated({"model.learner": "fusion"})


_NETWORK_SETTINGS = re.compile(
    r"model\.(width|dropout|block_dropout|pooling|view_heads)|regularizers(\..*)?"
    r"|train\.(?!class_balance|precision|checkpoint_seconds).*"
)


def _sets_network(given: Overrides) -> bool:
    return any(_NETWORK_SETTINGS.fullmatch(key) for key in given if given[key] is not None)
