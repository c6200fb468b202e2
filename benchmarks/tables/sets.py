"""The data sets, each as a list of dense views and integer labels."""

import numpy as np
import scipy.sparse as sp

from benchmarks.tools import data
from viewfuse.loading import read

MAT_FILES = (
    "bbcsport cora cub handwritten leaves movies newsgroups pie prokaryotic scene15 wikipedia"
)
SETS = [*MAT_FILES.split(), "ROSMAP"]
NOISE_COLUMNS = 2000


def _rosmap() -> tuple[list[np.ndarray], np.ndarray]:
    def both_parts(name: object) -> np.ndarray:
        paths = [data(f"omics/ROSMAP/{name}_{part}.csv") for part in ("tr", "te")]
        return np.concatenate([np.loadtxt(path, delimiter=",") for path in paths])

    return [both_parts(assay) for assay in (1, 2, 3)], both_parts("labels").astype(int)


def load(name: str) -> tuple[list[np.ndarray], np.ndarray]:
    if name == "ROSMAP":
        return _rosmap()
    if name == "ROSMAP with noise":
        (views, y), rng = _rosmap(), np.random.default_rng(0)
        return [np.hstack([x, rng.normal(size=(len(y), NOISE_COLUMNS))]) for x in views], y
    dataset = read(data(f"tables/{name}.mat"))
    views = [view.values for view in dataset.views.values()]
    dense = [x.toarray() if sp.issparse(x) else x for x in views]
    return [x.astype(float) for x in dense], dataset.targets(dataset.classes)
