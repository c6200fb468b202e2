"""Tell how many samples of a test were trained on, from short fingerprints that a run keeps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from viewfuse.data import Rows, combined_digests, is_distinctive
from viewfuse.views import ViewLoader

Fingerprints = NDArray[np.uint32]


def fingerprints(loaders: Sequence[ViewLoader]) -> Fingerprints:
    """32 bits of each sample, which can confirm a guess at it but cannot give it back."""
    digests = combined_digests([x.view.sample_digests(x.data, x.raw) for x in loaders])
    return (digests >> np.uint64(32)).astype(np.uint32)


def count_trained_on(trained_on: Fingerprints, loaders: Sequence[ViewLoader], rows: Rows) -> int:
    """Of the `rows`. It is 0 where chance explains the matches, as with a few coarse columns."""
    matches = rows[np.isin(fingerprints(loaders)[rows], trained_on)]
    collisions = len(rows) * len(trained_on) / 2**32
    is_telling = is_distinctive([x.data for x in loaders], matches).sum() > 10 * collisions
    # A handful of rows cannot show how rare their values are, so there many columns must do.
    is_detailed = len(rows) < 30 and sum(x.view.sample_cost for x in loaders) > 10
    return len(matches) if is_telling or is_detailed else 0
