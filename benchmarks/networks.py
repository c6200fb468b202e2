"""Whether each of the papers' networks learns under its own recipe, in a short run on real data.

The optimizer, its rates, the first weights and the preprocessing are the recipe's. The run is
short, and the images are small, so that all of it takes minutes on a CPU.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import data, row, viewfuse

CIFAR, FASHION, SIGNS = "cifar-10-batches-bin", "fashion-mnist", "asl/manifest.csv"

SMALL_RING = ("mesh.views=4", "model.backbones.mesh=resnet50")


class Trial(NamedTuple):
    network: str
    recipe: str
    arm: str
    data: str
    size: int
    steps: int
    changes: tuple[str, ...] = ()
    samples: int = 1000


TRIALS = [
    Trial("nin-cifar10", "minmax-table4", "plain", CIFAR, 16, 1500, samples=10_000),
    Trial("nin-cifar100", "minmax-table5", "plain", FASHION, 16, 300),
    Trial("nin-mnist", "minmax-table6", "plain", FASHION, 16, 200),
    Trial("nin-svhn", "minmax-table7", "plain", FASHION, 16, 200),
    Trial("resnet68", "corrreg-table5-cifar10", "ResNet-68 plain", CIFAR, 8, 150),
    Trial("wrn-28-10", "corrreg-table5-cifar10", "WRN-28-10 plain", FASHION, 8, 50),
    Trial("densenet-bc", "corrreg-table5-cifar10", "DenseNet-BC plain", FASHION, 8, 100),
    Trial("concat-resnet101", "corrreg-table6", "ResNet-101 plain", FASHION, 32, 40),
    Trial("concat-wrn-50-2", "corrreg-table6", "WRN-50-2 plain", FASHION, 32, 40),
    Trial("concat-resnext101", "corrreg-table6", "ResNeXt-101 plain", FASHION, 32, 40),
    Trial("convnet-middle", "corrreg-table7", "fused middle", SIGNS, 24, 50),
    Trial("convnet-low", "corrreg-table7", "fused low", SIGNS, 24, 50),
    Trial("concat-resnet50", "corrreg-table10", "fused", SIGNS, 32, 60),
    Trial("mvfusionnet", "corrreg-table12", "MvFusionNet", "ModelNet10", 32, 60, SMALL_RING),
]


def run(trial: Trial) -> list[dict]:
    """The rows of the recipe's first measure: the trial's arm, and any that it is compared with."""
    sizes = [f"images.size={trial.size}", f"images.crop={trial.size}"]
    changes = [f"train.steps={trial.steps}", *sizes, *trial.changes]
    with tempfile.TemporaryDirectory() as folder:
        viewfuse(
            *("reproduce", trial.recipe, "--arm", trial.arm, "--data", data(trial.data)),
            *("--out", folder, "--reduce", f"seeds=1,samples={trial.samples}"),
            *(f"--set={change}" for change in changes),
        )
        rows = json.loads(Path(folder, "results.json").read_text())["rows"]
    return [result for result in rows if result["measure"] == rows[0]["measure"]]


row("Network", "Arm", "Data", "Pixels", "Steps", "Accuracy, %")
for trial in TRIALS:
    if any(word in trial.network for word in sys.argv[1:] or [""]):
        for result in run(trial):
            if result["mean"] is None:
                outcome = "at chance" if result["at_chance"] else "diverged"
            else:
                outcome = 100 - result["mean"] if result["measure"] == "error" else result["mean"]
            row(trial.network, result["arm"], trial.data, trial.size, trial.steps, outcome)
