"""Time and memory to train for one epoch on a CSV file of 1 GB, and on one of 50,000 columns."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tools import row, viewfuse

ONE_PASS = ["--epochs=1", "--set=regularizers={}", "--set=train.refit=false"]
SHAPES = [(143_000, 1000), (300, 50_000)]


def write_table(path: Path, rows: int, columns: int) -> None:
    cells = np.array([f"{n / 1000:.4f},".encode() for n in range(10_000)])
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write("".join(f"x{n}," for n in range(columns)).encode() + b"label\n")
        for number in range(rows):
            file.write(rng.choice(cells, columns).tobytes() + b"c%d\n" % (number % 5))


if __name__ == "__main__":
    row("Rows", "Columns", "File, MB", "whole command, s", "peak MB")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder, "table.csv"), *shape)
            seconds, megabytes, _ = viewfuse("train", path, f"--out={folder}/run", *ONE_PASS)
            row(*shape, path.stat().st_size // 10**6, seconds, round(megabytes))
