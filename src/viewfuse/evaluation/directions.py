"""Which class a column or a word points to, among held-out samples."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viewfuse.data import Rows
from viewfuse.views import ViewLoader, in_chunks

STANDARD_ERRORS = 2.0
MIN_ROWS, MAX_CELLS = 500, 20_000_000


def _class_scores(loader: ViewLoader, rows: Rows, targets: Tensor, classes: int) -> Tensor:
    """(features, classes): how far a class's mean is from the others', in standard errors."""
    sums = squares = torch.zeros(())
    for chunk in in_chunks(rows, [loader.view], large=False):
        values = loader.features(loader.load(chunk)).float().cpu()
        sums = sums + values.T @ F.one_hot(targets[chunk], classes).float()
        squares = squares + values.square().sum(0)
    sizes, mean = torch.bincount(targets[rows], minlength=classes), sums.sum(1) / len(rows)
    variance = (squares / len(rows) - mean.square()).clamp_min(1e-6)
    errors = (variance[:, None] * sizes * (1 - sizes / len(rows))).sqrt().clamp_min(1e-3)
    return (sums - mean[:, None] * sizes) / errors


@torch.no_grad()
def directions(
    loaders: Sequence[ViewLoader], rows: Rows, targets: Tensor, classes: Sequence[str]
) -> dict[tuple[str, str], str]:
    """By view and feature, such as "higher in sick". One with no clear direction is left out."""
    found = {}
    for loader in loaders:
        view, present = loader.view, rows[loader.data.present[rows]]
        titles, columns = view.feature_titles(), view.feature_columns()
        if not (titles and len(present)):
            continue
        limit = max(MAX_CELLS // len(titles), MIN_ROWS)
        sample = np.random.default_rng(0).permutation(present)[:limit]
        scores = _class_scores(loader, sample, targets, len(classes))
        # Being high in one class is the plainer statement, so it wins unless it is much weaker.
        strengths, labels = torch.maximum(scores, -0.7 * scores).max(1)
        is_high = (scores.gather(1, labels[:, None])[:, 0] > 0).tolist()
        clear = (strengths > STANDARD_ERRORS).nonzero()[:, 0]
        for place in clear[strengths[clear].argsort()].tolist():  # a column's strongest comes last
            label, name = classes[int(labels[place])], (columns or titles)[place]
            if columns and titles[place] == name:
                words = "higher" if is_high[place] else "lower"
            else:
                words = "more common" if is_high[place] else "less common"
                words = f'"{titles[place]}" is {words}' if columns else words
            is_number = not any(map(str.isalpha, label))
            found[view.name, name] = f"{words} in {'class ' if is_number else ''}{label}"
    return found
