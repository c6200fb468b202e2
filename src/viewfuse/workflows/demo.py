"""The demo's data."""

from pathlib import Path

import pandas as pd


def write_digits(path: Path) -> None:
    """scikit-learn's digits as one table, whose column names make two views of it."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    titles = [f"{half}_{number}" for half in ("top", "bottom") for number in range(32)]
    table = pd.DataFrame(pixels.astype(int), columns=titles).assign(label=labels)
    table.to_csv(path, index_label="id")
