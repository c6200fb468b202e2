"""The default on RGB-D hand signs, against the network and each view alone, clean and occluded."""

import tempfile
from pathlib import Path

from benchmarks.tools import data
from viewfuse.progress import Progress
from viewfuse.runtime import Runtime
from viewfuse.settings import Settings
from viewfuse.studies.compare import NETWORK, PLAIN
from viewfuse.studies.runner import run_study
from viewfuse.studies.study import Arm, Study
from viewfuse.workflows.prepare import open_dataset

arms = [
    Arm(name="default", self_tuning=True),
    Arm(name="fusion network", settings=NETWORK, self_tuning=True),
    Arm(name="plain fusion", settings=PLAIN),
    *(
        Arm(name=f"{view} alone", settings={"data.only": [view]}, self_tuning=True)
        for view in ("rgb", "depth")
    ),
]
study = Study(title="ASL", arms=arms, seeds=3, measures=["accuracy", "occluded50"])  # 11 px of 32
settings = Settings().updated({"model.name": "cnn"})
dataset, _ = open_dataset(data("asl/manifest.csv"), settings, Progress())
with tempfile.TemporaryDirectory() as out:
    run_study(study, dataset, settings, Path(out), Runtime.on(), Progress())
    print(Path(out, "results.md").read_text())
