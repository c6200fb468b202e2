"""Tell how many samples of a test were trained on, from short fingerprints that a run keeps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from viewfuse.data import Dataset, Rows, combined_digests, is_distinctive
from viewfuse.views import View

Fingerprints = NDArray[np.uint32]


def fingerprints(views: Sequence[View], dataset: Dataset) -> Fingerprints:
    """32 bits of each sample, which can confirm a guess at it but cannot give it back."""
    digests = combined_digests([view.sample_digests(dataset.views[view.name]) for view in views])
    return (digests >> np.uint64(32)).astype(np.uint32)


def count_trained_on(
    trained_on: Fingerprints, views: Sequence[View], dataset: Dataset, rows: Rows
) -> int:
    """Of the `rows`. It is 0 where chance explains the matches, as with a few coarse columns."""
    matches = rows[np.isin(fingerprints(views, dataset)[rows], trained_on)]
    collisions = len(rows) * len(trained_on) / 2**32
    is_telling = is_distinctive(list(dataset.views.values()), matches).sum() > 10 * collisions
    # A handful of rows cannot show how rare their values are, so there many columns must do.
    is_detailed = len(dataset) < 30 and sum(view.sample_cost for view in views) > 10
    return len(matches) if is_telling or is_detailed else 0
