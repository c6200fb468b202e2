"""Recognise a training that learned nothing, so that it is not averaged with those that did."""

import numpy as np
from torch import Tensor

from viewfuse.training.inference import infer
from viewfuse.training.loop import Trainer

FEWEST_SAMPLES = 30  # with fewer, even a good model cannot be told from guessing
MOST_SAMPLES = 1000
STANDARD_ERRORS = 2.0


def is_at_chance(predictions: Tensor, labels: Tensor) -> bool:
    """Whether the balanced accuracy is within two standard errors of guessing, or below it."""
    if len(labels) < FEWEST_SAMPLES:
        return False
    classes, sizes = labels.unique(return_counts=True)
    recalls = [(predictions[labels == label] == label).double().mean().item() for label in classes]
    # The guesser names each class as often as the model does, but with no regard to the sample.
    rates = (predictions == classes[:, None]).double().mean(1)
    standard_error = (rates * (1 - rates) / sizes).sum().sqrt().item()
    return sum(recalls) <= 1 + STANDARD_ERRORS * standard_error


def ended_at_chance(trainer: Trainer) -> bool:
    """Judged on training samples: leaving runs out by their test score would flatter an arm."""
    shuffled = np.random.default_rng(0).permutation(trainer.rows)
    targets = trainer.bench.targets
    labels = targets[shuffled].numpy()
    # An equal share of each class, since a rare class's recall decides as much as a common one's.
    classes = np.unique(labels)
    share = -(-MOST_SAMPLES // len(classes))
    rows = np.sort(np.concatenate([shuffled[labels == label][:share] for label in classes]))
    logits = infer(trainer.model, trainer.feeds, rows, trainer.runtime).logits
    return is_at_chance(logits.argmax(1), targets[rows])
