"""Held-out samples for a report to show: their features, and the most confident mistakes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from viewfuse.data import Dataset, Rows
from viewfuse.formats.image import data_url
from viewfuse.views import ViewLoader

MAX_MAP_POINTS = 600


def map_points(features: Tensor, targets: Tensor) -> dict[str, Any]:
    shown = np.sort(np.random.default_rng(0).permutation(len(targets))[:MAX_MAP_POINTS])
    rounded = features[shown].double().round(decimals=2)
    return {"features": rounded.tolist(), "labels": targets[shown].tolist()}


def confident_mistakes(
    dataset: Dataset, loaders: Sequence[ViewLoader], rows: Rows, logits: Tensor, limit: int
) -> list[dict[str, Any]]:
    confidence, predicted = (part.numpy() for part in logits.softmax(1).max(1))
    classes, ids, mistakes = dataset.classes, dataset.names, []
    targets = dataset.targets(classes)[rows]
    wrong = np.flatnonzero(predicted != targets)
    for i in wrong[np.argsort(-confidence[wrong], kind="stable")[:limit]]:
        thumbnails = [loader.thumbnail(rows[i]) for loader in loaders]
        label, answer = classes[targets[i]], classes[predicted[i]]
        mistake = {"id": ids[rows[i]], "label": label, "answer": answer}
        images = [data_url(thumbnail) for thumbnail in thumbnails if thumbnail]
        mistakes.append(mistake | {"confidence": float(confidence[i]), "pictures": images})
    return mistakes
