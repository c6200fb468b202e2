"""Train, interrupt, resume and predict each kind of view on the pretend device.

test_devices.py runs this as a script, with a folder to work in.
"""

import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pretend_device
import pytest
import samples
import torch

import viewfuse as vf
from viewfuse.checkpoints import CheckpointStore
from viewfuse.views import KINDS

QUICK = {"train.steps": 4, "train.checkpoint_seconds": 0, "train.refit": False, "model.width": 8}
SCRATCH = {"model.name": "cnn", "images.size": 8, "mesh.views": 2}
TIMM = {"model.name": "test_resnet", "model.pretrained": False, "images.size": 32}
CASES = {
    "tables": (lambda root: samples.table_folder(root, 30), {}),
    "manifest": (lambda root: samples.manifest(root, 18), SCRATCH),
    "stack": (
        lambda root: samples.everything(root, 30),
        SCRATCH | {"model.learner": "stack", "stack.experts": ["kernel", "linear", "trees"]},
    ),
    "rings": (lambda root: samples.rings(root, 12, 2), SCRATCH),
    "meshes": (lambda root: samples.meshes(root, 12, [".off"]), SCRATCH),
    "frozen": (lambda root: samples.photos(root, 12), TIMM | {"model.finetune": False}),
    "fine-tuned": (lambda root: samples.photos(root, 12), TIMM),
    "lenet": (
        lambda root: samples.photos(root, 12),
        {"model.name": "lenet", "images.size": 16, "images.preprocess": "zca"},
    ),
}


def check(folder, make, settings):
    data, settings, save = make(folder / "data"), QUICK | settings, CheckpointStore.save

    def save_and_stop(store, stage, state):
        save(store, stage, state)
        if state["history"]["step"] == 2:
            raise KeyboardInterrupt

    whole = vf.train(data, folder / "whole", settings, device=pretend_device.NAME)
    assert {t.device.type for t in whole.classifier.state_dict().values()} == {pretend_device.NAME}
    with patch.object(CheckpointStore, "save", save_and_stop), pytest.raises(KeyboardInterrupt):
        vf.train(data, folder / "resumed", settings, device=pretend_device.NAME)
    vf.train(data, folder / "resumed", settings, device=pretend_device.NAME, resume=True)
    for device in (pretend_device.NAME, "cpu"):
        found = vf.load(folder / "resumed", device).predict_proba(data)
        np.testing.assert_allclose(found, whole.predict_proba(data), atol=1e-4)
    assert pretend_device.NAME.encode() not in pickle.dumps(whole)
    whole.predict_frame(data, contributions=True)
    return {view.kind for view in whole.classifier.views}


if __name__ == "__main__":
    pretend_device.install()
    with pytest.raises(RuntimeError, match="one device"):
        torch.ones(2, device=pretend_device.NAME) + torch.ones(2)
    labels = torch.arange(12, device=pretend_device.NAME) % 2
    assert sorted(next(iter(vf.BalancedBatchSampler(labels, 12)))) == list(range(12))
    kinds = [check(Path(sys.argv[1], name), *case) for name, case in CASES.items()]
    assert set.union(*kinds) == set(KINDS) - {"meaning"}  # its encoder needs a download
