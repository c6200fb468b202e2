"""The fusion network on RGB-D hand signs, against plain fusion and each view, also occluded."""

import tempfile
from pathlib import Path

from benchmarks.tools import data
from viewfuse.learners.network.tuning import CANDIDATES
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.settings import Settings
from viewfuse.studies.compare import PLAIN
from viewfuse.studies.runner import run_study
from viewfuse.studies.study import Arm, Study
from viewfuse.workflows.prepare import open_dataset

default = {"regularizers": CANDIDATES[0]}
arms = [
    Arm(name="fusion network", settings=default),
    Arm(name="plain fusion", settings=PLAIN),
    *(
        Arm(name=f"{view} alone", settings=default | {"data.only": [view]})
        for view in ("rgb", "depth")
    ),
]
study = Study(title="ASL", arms=arms, seeds=2, measures=["accuracy", "occluded50"])  # 11 px of 32
config = Settings().updated({"model.name": "cnn", "train.steps": 600})
dataset, _ = open_dataset(data("asl/manifest.csv"), config, Progress())
with tempfile.TemporaryDirectory() as out:
    run_study(study, dataset, config, Path(out), Runtime.on(), Progress())
    print(Path(out, "results.md").read_text())
