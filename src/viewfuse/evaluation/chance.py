"""Recognise a training that learned nothing, so that it is not averaged with those that did."""

import numpy as np
from torch import Tensor

from viewfuse.data import Rows

MIN_SAMPLES = 30  # with fewer, even a good model cannot be told from guessing
MAX_SAMPLES = 1000
STANDARD_ERRORS = 2.0


def is_at_chance(predictions: Tensor, labels: Tensor) -> bool:
    """Whether the balanced accuracy is within two standard errors of guessing, or below it."""
    if len(labels) < MIN_SAMPLES:
        return False
    classes, sizes = labels.unique(return_counts=True)
    recalls = [(predictions[labels == label] == label).double().mean().item() for label in classes]
    # The guesser names each class as often as the model does, but with no regard to the sample.
    rates = (predictions == classes[:, None]).double().mean(1)
    standard_error = (rates * (1 - rates) / sizes).sum().sqrt().item()
    return sum(recalls) <= 1 + STANDARD_ERRORS * standard_error


def balanced_sample(rows: Rows, targets: Tensor, count: int = MAX_SAMPLES) -> Rows:
    """An equal share of each class, since each one's recall counts alike."""
    shuffled = np.random.default_rng(0).permutation(rows)
    labels = targets[shuffled].numpy()
    classes = np.unique(labels)
    share = -(-count // len(classes))
    return np.sort(np.concatenate([shuffled[labels == label][:share] for label in classes]))
