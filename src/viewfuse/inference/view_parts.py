"""What each view says alone, and what a prediction loses without it."""

from collections.abc import Container, Sequence

import torch
from torch import Tensor

from viewfuse.inference.classifier import Classifier
from viewfuse.models.network import Output

MAX_VIEWS = 24  # each costs several passes over all the others


def tested_views(count: int) -> list[int]:
    """The views to test one at a time: all of them, or evenly spaced ones of very many."""
    tested = min(count, MAX_VIEWS)
    return [number * count // tested for number in range(tested)]


def log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """Of one class for each sample, against all others."""
    chosen = classes[:, None]
    return logits.gather(1, chosen)[:, 0] - logits.scatter(1, chosen, -torch.inf).logsumexp(1)


def _logits_from(model: Classifier, features: list[Tensor], kept: Container[int]) -> Tensor:
    masked = [x if view in kept else torch.zeros_like(x) for view, x in enumerate(features)]
    return model.classify(masked).logits


def logits_alone(model: Classifier, features: list[Tensor], output: Output) -> Tensor:
    """(samples, tested views, classes): from each view's own experts or head, or failing that
    from the whole model with the other views missing. `output` is the model's for `features`.
    """
    views = tested_views(len(features))
    if len(features) == 1:
        return output.logits[:, None]
    if output.view_logits is not None:
        return output.view_logits[views].transpose(0, 1)
    return torch.stack([_logits_from(model, features, {view}) for view in views], 1)


def logits_without(model: Classifier, features: list[Tensor], views: Sequence[int]) -> Tensor:
    """(samples, `views`, classes), with each of those missing in turn."""
    everything = set(range(len(features)))
    return torch.stack([_logits_from(model, features, everything - {view}) for view in views], 1)


def contributions(model: Classifier, features: list[Tensor], logits: Tensor) -> Tensor:
    """(samples, views): how far the predicted class's log-odds fall without each view, as a share
    of the falls for all.
    """
    if len(features) == 1:
        return logits.new_ones(len(logits), 1)
    predicted, without = logits.argmax(1), logits_without(model, features, range(len(features)))
    falls = [log_odds(logits, predicted) - log_odds(x, predicted) for x in without.unbind(1)]
    present = torch.stack([x.flatten(1).any(1) for x in features], 1)
    support = (torch.stack(falls, 1).clamp_min(0) + 1e-6) * present
    return support / support.sum(1, keepdim=True).clamp_min(1e-12)
