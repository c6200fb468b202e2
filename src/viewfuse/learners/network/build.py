"""Make an untrained classifier for a plan, with all that precedes training fitted."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.inference import Classifier
from viewfuse.learners.context import FitContext, first_weights
from viewfuse.learners.network.architectures import Inputs, architecture_for, network_options
from viewfuse.models.within_class import WithinClassWhitening
from viewfuse.settings import Settings
from viewfuse.views import ViewLoader, in_chunks


@torch.no_grad()
def build_classifier(
    context: FitContext, plan: Settings, loaders: list[ViewLoader], rows: Rows
) -> Classifier:
    def fit_whitening(whitening: WithinClassWhitening, loader: ViewLoader) -> dict[str, Tensor]:
        def chunks() -> Iterator[tuple[Tensor, Tensor]]:
            for chunk in in_chunks(rows, [loader.view], large=True):
                yield loader.features(loader.load(chunk)).cpu(), context.targets[chunk]

        with context.runtime.seeded("tame"):
            whitening.fit(chunks)
        return whitening.state_dict()

    views, classes = [loader.view for loader in loaders], len(context.dataset.classes)
    examples = [loader.view.blank_features(loader.preprocessor) for loader in loaders]
    inputs = Inputs(views, examples, classes, context.encoders, first_weights(plan))
    with context.runtime.seeded(plan.seed, "weights"):
        network = architecture_for(plan.model.name).build(inputs, network_options(plan))
    for loader, encoder in zip(loaders, getattr(network, "encoders", []), strict=False):
        for module in encoder.modules():
            if isinstance(module, WithinClassWhitening):  # the same for every fit on these rows
                key = loader.view, rows.tobytes(), inputs.weights
                fit = partial(fit_whitening, module, loader)
                module.load_state_dict(context.reuse((loader.view.name, "whitening"), key, fit))
    return context.classifier(loaders, network)
