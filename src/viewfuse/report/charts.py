"""The geometry of the pages' charts. The templates draw it as SVG, which keeps text as text."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

WIDTH, HEIGHT, LEFT, BOTTOM = 440, 220, 46, 30
PALETTE = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #6a3d9a #8c564b #999933 #444444".split()
MAX_CONFUSION_CLASSES = 16
LONGEST_NAME, LETTER_WIDTH, LINE_HEIGHT = 20, 8, 14
Name = tuple[float, float, str, str]
"""A class's name on a map: its place, its colour and its text."""


def colour(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    return f"hsl({index * 137.5 % 360:.0f} 60% {35 + index % 3 * 13}%)"  # by the golden angle


def _ticks(low: float, high: float) -> Any:
    span = (high - low) or abs(high) or 1.0
    power = 10 ** np.floor(np.log10(span / 4))
    step = next(power * m for m in (1, 2, 2.5, 5, 10) if span / (power * m) <= 5)
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step


def line_chart(series: dict[str, Sequence[tuple[float, float]]], x_title: str) -> dict[str, Any]:
    series = {name: points for name, points in series.items() if len(points)}
    if not series:
        return {}
    everything = np.array([point for points in series.values() for point in points], dtype=float)
    xs, ys = (_ticks(axis.min(), axis.max()) for axis in everything.T)

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (x - xs[0]) / (xs[-1] - xs[0]), (y - ys[0]) / (ys[-1] - ys[0])
        left, top = LEFT + across * (WIDTH - LEFT - 14), 8 + (1 - up) * (HEIGHT - BOTTOM - 12)
        return round(left, 1), round(top, 1)

    return {
        "x_title": x_title,
        "x_ticks": [(place(x, ys[0])[0], f"{x:g}") for x in xs],
        "y_ticks": [(place(xs[0], y)[1], f"{y:g}") for y in ys],
        "lines": [
            {"name": name, "colour": colour(i), "points": [place(*point) for point in points]}
            for i, (name, points) in enumerate(series.items())
        ],
    }


def _spread_out(names: list[Name]) -> list[Name]:
    """Move each name down until it covers no other."""
    placed: list[Name] = []
    for x, y, shade, text in sorted(names, key=lambda name: name[1]):
        for other_x, other_y, _, other in sorted(placed, key=lambda name: name[1]):
            beside = abs(x - other_x) >= LETTER_WIDTH * (len(text) + len(other)) / 2
            if not beside and abs(y - other_y) < LINE_HEIGHT:
                y = other_y + LINE_HEIGHT
        placed.append((x, y, shade, text))
    return placed


def feature_map(features: Any, labels: Any, classes: Sequence[str]) -> dict[str, Any]:
    """A t-SNE map, with each class named at its median point."""
    features, labels = np.asarray(features, np.float32), np.asarray(labels)
    if len(features) < 8 or not np.ptp(features, axis=0).any():
        return {}
    from sklearn.manifold import TSNE

    tsne = TSNE(perplexity=min(30, len(features) / 4), max_iter=400, random_state=0, init="random")
    points = tsne.fit_transform(features)
    unit_square = (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
    points = (20 + 400 * unit_square).astype(float).round(1)
    seen = np.unique(labels)
    middles = np.array([np.median(points[labels == c], 0) for c in seen])
    dots = [(x, y, colour(c), classes[c]) for (x, y), c in zip(points, labels, strict=True)]
    placed = zip(middles, seen, strict=True)
    names = [(x, y, colour(c), classes[c][:LONGEST_NAME]) for (x, y), c in placed]
    return {"dots": dots, "names": _spread_out(names) if len(seen) <= 30 else []}


def confusion(targets: Any, predicted: Any, classes: Sequence[str]) -> dict[str, Any]:
    """The matrix, or with many classes its rows and columns for those most confused."""
    wrong = targets != predicted
    mistakes = np.bincount(np.r_[targets[wrong], predicted[wrong]], minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_CONFUSION_CLASSES])
    if len(classes) > MAX_CONFUSION_CLASSES:
        shown = shown[mistakes[shown] > 0]
    rows = []
    for label in shown:
        counts = np.bincount(predicted[targets == label], minlength=len(classes))
        rows.append([(int(counts[c]), counts[c] / max(counts.sum(), 1)) for c in shown])
    names = [classes[c] for c in shown]
    return {"names": names, "rows": rows, "partial": len(shown) < len(classes)}


def commonest_confusions(
    targets: Any, predicted: Any, classes: Sequence[str], limit: int
) -> list[tuple[str, str, int]]:
    """The true class, the predicted one, and how often."""
    wrong = targets != predicted
    pairs = Counter(zip(targets[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    return [(classes[a], classes[b], count) for (a, b), count in pairs.most_common(limit)]
