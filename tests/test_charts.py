from itertools import combinations

import numpy as np

from viewfuse.report.charts import LETTER_WIDTH, LINE_HEIGHT, feature_map


def test_the_names_of_mingled_classes_do_not_cover_each_other():
    features, classes = np.random.default_rng(0).normal(size=(120, 2)), ["automobile"] * 6
    names = feature_map(features, np.arange(120) % 6, classes)["names"]
    assert len({colour for _, _, colour, _ in names}) == 6
    for a, b in combinations(names, 2):
        assert abs(a[0] - b[0]) >= 10 * LETTER_WIDTH or abs(a[1] - b[1]) > LINE_HEIGHT - 0.01
