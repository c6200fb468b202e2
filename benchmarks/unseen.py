"""How often samples of a class that training never saw are marked as unfamiliar."""

import warnings

import numpy as np

import viewfuse as vf
from benchmarks.tools import data, row
from viewfuse.loading.sources import read

TRAINED, TESTED = 700, 300
rng = np.random.default_rng(0)
warnings.simplefilter("ignore", vf.InputWarning)
row("Marked, %", "classes left out", "known classes", "unseen classes")
for name, settings in {
    "ModelNet10": {"mesh.views": 6, "images.size": 112},
    "cifar-10-batches-bin": {"model.name": "vit_small_patch14_dinov2.lvd142m"},
}.items():
    dataset = read(data(name))
    ((view, values),) = dataset.views.items()
    train, test = (
        rng.permutation(np.flatnonzero(dataset.splits == side))[:count]
        for side, count in (("train", TRAINED), ("test", TESTED))
    )
    for unseen in rng.permutation(dataset.classes).reshape(-1, 2):
        known = train[~np.isin(dataset.labels[train], unseen)]
        model = vf.MultiViewClassifier(0, settings=settings)
        model.fit({view: values.take(known).values}, dataset.labels[known])
        marked = model.predict_frame({view: values.take(test).values})["unfamiliar"]
        is_unseen = np.isin(dataset.labels[test], unseen)
        rates = (f"{100 * marked[side].mean():.1f}" for side in (~is_unseen, is_unseen))
        row(name, ", ".join(unseen), *rates)
