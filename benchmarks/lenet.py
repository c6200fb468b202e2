"""Images a second on the LeNet variant: our loop with both regularizers, and a DataLoader's."""

import json
import tempfile
import time
from itertools import islice
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T

from benchmarks.tools import data, row, viewfuse
from viewfuse.loading.sources import read
from viewfuse.models.classic import lenet

STEPS = 100
path = data("cifar-10-batches-bin")
cifar = read(path)
images, labels = cifar.views["image"].values, cifar.targets(cifar.classes)
transform = T.Compose(
    [T.RandomCrop(32, 4), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.5, 0.25)]
)


class Cifar(Dataset):
    def __len__(self) -> int:
        return 50_000

    def __getitem__(self, index: int) -> tuple:
        return transform(Image.fromarray(images[index])), labels[index]


def plain_loop(workers: int) -> float:
    model = lenet()
    optimizer = torch.optim.AdamW(model.parameters())
    for step, (x, y) in enumerate(
        islice(
            DataLoader(
                Cifar(),
                128,
                True,
                num_workers=workers,
                multiprocessing_context="fork" if workers else None,
            ),
            STEPS + 5,
        )
    ):
        if step == 5:
            began = time.perf_counter()
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    return STEPS * 128 / (time.perf_counter() - began)


with tempfile.TemporaryDirectory() as folder:
    viewfuse("train", path, "--out", folder, "--model", "lenet", "--epochs", 1, "--device", "cpu")
    ours = json.loads(Path(folder, "metrics.json").read_text())["samples_per_second"]
theirs = max(plain_loop(workers) for workers in (0, 1))
row("ours", "DataLoader loop, at its best number of workers", "ratio")
row(round(ours), round(theirs), ours / theirs)
