"""A whole classifier, from stored batches to calibrated logits."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from viewfuse.config import Config
from viewfuse.models.catalogue import CONCAT_BACKBONES, PAPER_NETWORKS, Shape
from viewfuse.models.concat import ConcatNet
from viewfuse.models.fusion import FusionNet
from viewfuse.models.network import Network, Output
from viewfuse.training.runtime import Runtime
from viewfuse.views.base import Reader, View
from viewfuse.views.pictures import Pictures

LARGE_JOB = 500  # pictures
Encoders = Mapping[str, nn.Module]


def _build_network(
    views: list[View],
    examples: list[Tensor],
    classes: int,
    config: Config,
    fresh: bool,
    own: Encoders,
) -> Network:
    name = config.model.name
    if name in PAPER_NETWORKS:
        pictures = [view for view in views if isinstance(view, Pictures)]
        shape = Shape(classes, tuple(view.channels for view in pictures), pictures[0].crop)
        return PAPER_NETWORKS[name](shape, config.model)
    trunks = [
        view.trunk(example, config, fresh, own.get(view.name))
        for view, example in zip(views, examples, strict=True)
    ]
    return (ConcatNet if name in CONCAT_BACKBONES else FusionNet)(trunks, classes, config.model)


class Model(nn.Module):
    temperature: Tensor

    def __init__(
        self,
        views: Sequence[View],
        readers: Sequence[Reader],
        classes: Sequence[str],
        config: Config,
        fresh: bool,
        encoders: Encoders,
    ) -> None:
        super().__init__()
        self.views, self.classes, self.config = list(views), list(classes), config
        self.readers = nn.ModuleList(readers)
        examples = [
            view.augment(view.blank(reader), None)
            for view, reader in zip(views, readers, strict=True)
        ]
        self.network = _build_network(self.views, examples, len(classes), config, fresh, encoders)
        self.register_buffer("temperature", torch.ones(()))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)
        self.eval()

    def runtime_for(self, samples: int, runtime: Runtime, precision: str | None = None) -> Runtime:
        """Predict in float32, unless a large job through a timm backbone gains from bfloat16."""
        pictures = samples * sum(view.backbone_passes for view in self.views)
        return runtime.at(precision or (None if pictures >= LARGE_JOB else "float32"))

    def classify(self, inputs: list[Tensor]) -> Output:
        """From what the network reads to its output, with calibrated logits."""
        output: Output = self.network(inputs)
        return output._replace(logits=output.logits / self.temperature)

    def forward(self, *batches: Tensor) -> tuple[Tensor, Tensor]:
        """From a stored batch per view to probabilities and fused features."""
        steps = zip(self.views, self.readers, batches, strict=True)
        output = self.classify([view.augment(reader(x), None) for view, reader, x in steps])
        return output.logits.softmax(1), output.features
