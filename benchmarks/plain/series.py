"""A random forest on the flattened series."""

import sys

import numpy as np
from sklearn.ensemble import RandomForestClassifier

arrays = np.load(sys.argv[1])
train, test = (
    np.hstack([arrays[f"{view}_{part}"] for view in ("acc", "gyro")]).reshape(40, -1)
    for part in ("train", "test")
)
model = RandomForestClassifier(random_state=0).fit(train, arrays["y_train"])
print(model.score(test, arrays["y_test"]))
