"""Held-out samples for a report to show: mistakes, doubtful labels, heat maps and features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewfuse.data import Dataset, Rows
from viewfuse.formats.image import data_url
from viewfuse.inference import Classifier, feature_chunks, log_odds
from viewfuse.runtime import Runtime, in_halves_if_needed
from viewfuse.views import ViewLoader

MAX_MAP_POINTS = 600
MAX_SHOWN_VIEWS = 2
DOUBTFUL_ODDS = 9.0  # of the predicted class against the given one


def map_points(features: Tensor, targets: Tensor) -> dict[str, Any]:
    shown = np.sort(np.random.default_rng(0).permutation(len(targets))[:MAX_MAP_POINTS])
    rounded = features[shown].double().round(decimals=2)
    return {"features": rounded.tolist(), "labels": targets[shown].tolist()}


def _example(dataset: Dataset, classes: list[str], row: int, logits: Tensor) -> dict[str, Any]:
    assert dataset.labels is not None
    confidence, predicted = logits.softmax(0).max(0)
    name = str(row) if dataset.ids is None else dataset.ids[row]
    answer = {"answer": classes[predicted], "confidence": float(confidence)}
    return {"id": name, "label": dataset.labels[row], **answer}


def confident_mistakes(
    dataset: Dataset, loaders: Sequence[ViewLoader], rows: Rows, logits: Tensor, limit: int
) -> list[dict[str, Any]]:
    confidence, predicted = (part.numpy() for part in logits.double().softmax(1).max(1))
    classes, mistakes = dataset.classes, []
    wrong = np.flatnonzero(predicted != dataset.targets(classes)[rows])
    for i in wrong[np.argsort(-confidence[wrong], kind="stable")[:limit]]:
        having = [loader for loader in loaders if loader.data.present[rows[i]]]
        thumbnails = [loader.thumbnail(rows[i]) for loader in having]
        images = [data_url(thumbnail) for thumbnail in thumbnails if thumbnail]
        excerpts = [text for x in having if (text := x.view.excerpt(x.data, rows[i]))]
        shown = {"pictures": images, "excerpts": excerpts[:MAX_SHOWN_VIEWS]}
        mistakes.append(_example(dataset, classes, rows[i], logits[i]) | shown)
    return mistakes


def doubtful_labels(logits: Tensor, targets: Tensor) -> Tensor:
    """Flags, by confident learning (Northcutt and others): another class is far more probable
    than the given one, and is as probable as it usually is for that class's own samples.
    """
    probabilities, classes = logits.double().softmax(1), logits.shape[1]
    given = probabilities.gather(1, targets[:, None])[:, 0]
    usual = torch.bincount(targets, given, classes) / torch.bincount(targets, minlength=classes)
    confidence, predicted = probabilities.max(1)
    # A rare class is improbable for every sample, so its own usual probability is the measure.
    is_unlike_its_class = DOUBTFUL_ODDS * given < usual[targets]
    return is_unlike_its_class & (confidence >= usual[predicted].clamp_min(0.5))


def _heat_map(
    model: Classifier, loaders: Sequence[ViewLoader], view: int, row: int, runtime: Runtime
) -> str | None:
    """Of the predicted class's log-odds, with the other views as they are."""
    loader, rows = replace(loaders[view], cached=None), np.array([row])
    sample = loader.raw(rows)[0]
    if (covered := loader.view.occlusions(sample)) is None:
        return None
    ((_, features),) = feature_chunks(model, loaders, [rows], runtime)
    predicted = model.classify(features).logits.argmax(1)

    def score(batch: Tensor) -> Tensor:
        views = [x.expand(len(batch), *x.shape[1:]) for x in features]
        views[view] = loader.features(batch).to(model.dtype)
        return log_odds(model.classify(views).logits, predicted.expand(len(batch)))

    scores = in_halves_if_needed(score, covered).cpu()
    return data_url(loader.view.heat_map(sample, scores[0] - scores[1:]))


@torch.no_grad()
def heat_maps(
    dataset: Dataset,
    model: Classifier,
    loaders: Sequence[ViewLoader],
    rows: Rows,
    logits: Tensor,
    runtime: Runtime,
    count: int,
) -> list[dict[str, Any]]:
    """For `count` right predictions, at random but of different classes, and as many of the most
    confident wrong ones. It is empty unless some view has heat maps.
    """
    views = [n for n, x in enumerate(model.views) if x.occlusions(x.example()[0]) is not None]
    confidence, predicted = (part.numpy() for part in logits.double().softmax(1).max(1))
    is_right = predicted == dataset.targets(model.classes)[rows]
    right = np.random.default_rng(rows[0]).permutation(np.flatnonzero(is_right))
    right = right[np.sort(np.unique(predicted[right], return_index=True)[1])]
    wrong = np.flatnonzero(~is_right)[np.argsort(-confidence[~is_right], kind="stable")]
    examples = []
    for i in [*right[:count], *wrong[:count]]:
        shown = [n for n in views if loaders[n].data.present[rows[i]]][:MAX_SHOWN_VIEWS]
        if maps := [_heat_map(model, loaders, view, rows[i], runtime) for view in shown]:
            example = _example(dataset, model.classes, rows[i], logits[i])
            examples.append(example | {"pictures": maps, "excerpts": []})
    return examples
