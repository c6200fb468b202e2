"""A whole fitted classifier: from a raw batch of each view to calibrated probabilities."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from viewfuse.data import Dataset
from viewfuse.models.network import Output
from viewfuse.views import Preprocessor, View, ViewLoader


class Classifier(nn.Module):
    """Each view's preprocessor, a learner's `head` from their features to an `Output`, and a
    temperature. Its tensors' names are those in a run's weights file.
    """

    temperature: Tensor

    def __init__(
        self,
        views: Sequence[View],
        preprocessors: Sequence[Preprocessor],
        head: nn.Module,
        classes: Sequence[str],
    ) -> None:
        super().__init__()
        self.views, self.classes = list(views), list(classes)
        self.preprocessors, self.head = nn.ModuleList(preprocessors), head
        self.register_buffer("temperature", torch.ones(()))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)
        self.eval()

    @property
    def dtype(self) -> torch.dtype:
        return self.temperature.dtype

    def loaders(self, dataset: Dataset) -> list[ViewLoader]:
        """For new data, whose views are aligned with the classifier's."""
        loaders, device = [], self.temperature.device
        for view, preprocessor in zip(self.views, self.preprocessors, strict=True):
            assert isinstance(preprocessor, Preprocessor)
            data = dataset.views[view.name]
            loaders.append(ViewLoader(view, preprocessor, data, view.open(data, 0), device))
        return loaders

    def classify(self, features: list[Tensor]) -> Output:
        output: Output = self.head(features)
        logits, alone = output.logits.to(self.dtype), output.view_logits
        alone = None if alone is None else alone.to(self.dtype) / self.temperature
        return output._replace(logits=logits / self.temperature, view_logits=alone)

    def forward(self, *batches: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities and fused features. This is what an ONNX file holds; a `ViewLoader` takes
        the same steps, but can start from cached features.
        """
        steps = zip(self.views, self.preprocessors, batches, strict=True)
        output = self.classify(
            [view.augment(prepare(view.for_device(raw)), None) for view, prepare, raw in steps]
        )
        return output.logits.softmax(1), output.features
