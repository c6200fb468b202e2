"""Tables that suit another kind of model, beside that model: trees, or an SVM."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.io import arff
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import viewfuse as vf
from benchmarks.tools import data, row

SEEDS = 10


def german_credit() -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.DataFrame(arff.loadarff(data("mixed/credit.g.arff"))[0])
    for title in table.select_dtypes(object):
        table[title] = table[title].str.decode("ascii").astype("category")
    return table.drop(columns="class"), table["class"].to_numpy(str)


def thresholds(rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Seven of 30 heavy-tailed columns decide the class, through steps and their products."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, (rows, 30))
    log_odds = (
        4 * ((x[:, 0] > 0.3) ^ (x[:, 1] > -0.5))
        + 3 * ((x[:, 2] > 1) & (x[:, 3] < 0))
        - 3 * (np.abs(x[:, 4]) < 0.4)
        + 2 * (x[:, 5] > 0) * np.sign(x[:, 6])
    )
    return pd.DataFrame(x).add_prefix("x"), log_odds + rng.logistic(size=rows) > 1.5


def compare(title: str, table, labels, peer, views=None, seeds: int = SEEDS) -> None:
    results = []
    for seed in range(seeds):
        x, new, y, truth = train_test_split(
            table, labels, test_size=0.2, stratify=labels, random_state=seed
        )
        results.append([])
        for model in (
            vf.MultiViewClassifier(seed, views=views),
            peer.set_params(random_state=seed),
        ):
            began = time.perf_counter()
            model.fit(x, y)
            results[-1] += [time.perf_counter() - began, 100 * model.score(new, truth)]
    seconds, ours, peer_seconds, theirs = np.array(results).T
    gain = f"{(ours - theirs).mean():+.1f} ({(ours - theirs).std(ddof=1):.1f})"
    means = [x.mean() for x in (ours, theirs, seconds, peer_seconds)]
    row(title, type(peer).__name__, gain, *means)


if __name__ == "__main__":
    warnings.simplefilter("ignore", vf.InputWarning)
    row("Data", "peer", "gain (sd)", "ours, %", "peer, %", "ours, s", "peer, s")
    trees = HistGradientBoostingClassifier()
    compare("German credit", *german_credit(), trees)
    for count in (1000, 5000, 50_000):
        compare(f"thresholds, {count:,} rows", *thresholds(count), trees, seeds=5)
    compare("digits, in halves", *load_digits(return_X_y=True), SVC(), (32, 32))
