"""Labels as people type them: one class in several spellings, no label, or no classes at all."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from viewfuse.data.dataset import Dataset, Texts, texts
from viewfuse.errors import format_list
from viewfuse.formats.numbers import parse_number

NO_LABEL = {"na", "n/a", "nan", "null", "#n/a", "<na>", "?", "."}
MANY_SCORES = 12
EXACT = "To take labels exactly as written, set data.exact_labels."


def class_key(label: str) -> str:
    """Equal for spellings that differ only in letter case, spacing or accents' encoding."""
    return " ".join(normalize("NFKC", label).casefold().split())


def _is_no_label(label: str) -> bool:
    return label.casefold() in NO_LABEL and label not in ("Na", "Nan")  # sodium, and a name


def _case_matters(spellings: list[tuple[str, int]]) -> bool:
    """As it does for the letters a and A, and the genotypes AA, Aa and aa."""
    (commonest, most), (_, fewest) = spellings[0], spellings[-1]
    return len(set(commonest.casefold())) == 1 and 4 * fewest > most


def with_tidy_labels(dataset: Dataset) -> Dataset:
    """Each class in its commonest spelling, and NA or ? as no label."""
    if dataset.labels is None:
        return dataset
    by_key, renames, notes = defaultdict(list), {}, []
    for label, count in sorted(Counter(dataset.labels).items(), key=lambda x: (-x[1], x[0])):
        if _is_no_label(label):
            renames[label] = ""
        elif label:
            by_key[class_key(label)].append((label, count))
    if renames:
        notes.append(f"{format_list(list(renames))} is taken to mean no label. {EXACT}")
    merged = {
        label: spellings[0][0]
        for spellings in by_key.values()
        if len(by_key) > 1 and not _case_matters(spellings)
        for label, _ in spellings[1:]
    }
    if merged:
        listed = format_list([f"{label} as {name}" for label, name in merged.items()])
        notes.append(f"Labels that differ in letter case or spacing are one: {listed}. {EXACT}")
    if not (renames := renames | merged):
        return dataset
    labels = texts(renames.get(label, label) for label in dataset.labels)
    return replace(dataset, labels=labels).with_notes(*notes)


def spelled_as(labels: Texts, classes: Sequence[str]) -> Texts:
    """New data's labels in a model's spellings."""
    keys = Counter(map(class_key, classes))
    known = {class_key(name): name for name in classes if keys[class_key(name)] == 1}
    spellings = {
        label: known.get(class_key(label), "" if _is_no_label(label) else label)
        for label in set(labels).difference(classes)
    }
    return texts(spellings.get(label, label) for label in labels)


def notes_on_odd_classes(dataset: Dataset) -> list[str]:
    """Say so if the labels look like scores, or like several tags to a sample."""
    classes, name = dataset.classes, dataset.label_source or "The label"
    lists = [parts for label in classes if len(parts := re.split(r"\s*[;|,]\s*", label)) > 1]
    tags = Counter(tag for parts in lists for tag in parts)
    numbers = [parse_number(label, ".") for label in classes]
    if None in numbers:
        if len(lists) < 2 or not all(tag in classes or tags[tag] > 1 for tag in tags):
            return []
        return [
            f"{name} looks like lists of tags, such as {';'.join(lists[0])}. Each combination is "
            "taken as a class of its own. To learn the tags, train on a yes-or-no label for each."
        ]
    if len(classes) < MANY_SCORES:
        return []
    targets = dataset.targets(classes)
    sizes = pd.Series(np.bincount(targets[targets >= 0]), numbers).sort_index()
    # Numbered classes start at 0 or 1 and have no gaps. A score thins out towards its ends.
    is_numbering = sizes.index[0] in (0, 1) and (np.diff(sizes.index) == 1).all()
    if is_numbering and sizes.min() > max(2, sizes.max() / 10):
        return []
    return [
        f"{name} looks like a score or a count: {len(classes)} numbers from {sizes.index[0]:g} to "
        f"{sizes.index[-1]:g}. Each is taken as a class of its own, in no order. If it is a "
        "quantity, cut it into a few ranges, or use a regression model."
    ]
