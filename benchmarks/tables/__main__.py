"""python -m benchmarks.tables [--develop] [--released SRC] [--autogluon PYTHON] [ARM ...]

An arm is a name, or viewfuse settings as JSON. Finished trials are kept in --out, so the command
resumes. With --develop, the test rows are thrown away and a fifth of the training rows stands in
for them; design choices are made that way only.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.tables.sets import SETS, load
from benchmarks.tables.trial import BASELINES
from benchmarks.tools import row
from viewfuse.storage import digest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("arms", nargs="*")
parser.add_argument("--develop", action="store_true")
parser.add_argument("--released", help="the src folder of the release to compare with")
parser.add_argument("--autogluon", help="a Python that has AutoGluon")
parser.add_argument("--sets", nargs="+", default=SETS)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/tables"))
options = parser.parse_args()


def run_arm(arm: str, scratch: Path) -> pd.DataFrame:
    """A row per set and seed. One process runs them all, on one core."""
    folder = options.out / ("develop" if options.develop else "test")
    folder /= digest(arm) if arm.startswith("{") else arm
    folder.mkdir(parents=True, exist_ok=True)
    seeds = range(1 if arm == "AutoGluon" else options.seeds)
    paths = {
        (name, seed): folder / f"{name}-{seed}.json" for name in options.sets for seed in seeds
    }
    jobs = []
    for (name, seed), path in paths.items():
        if not path.exists():
            if not (data := scratch / name).exists():
                data.write_bytes(pickle.dumps(load(name)))
            job = {"data": str(data), "seed": seed, "develop": options.develop}
            jobs.append(path.with_suffix(".pickle"))
            jobs[-1].write_bytes(pickle.dumps(job))
    if jobs:
        env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
        env |= {"PYTHONPATH": options.released} if arm.startswith("released") else {}
        python = options.autogluon if arm == "AutoGluon" else sys.executable
        subprocess.run([python, "-m", "benchmarks.tables.trial", arm, *jobs], env=env, check=True)
    return pd.DataFrame({key: json.loads(path.read_text()) for key, path in paths.items()}).T


arms = ["default", "views", *BASELINES]
arms += ["released", "released views"] if options.released else []
arms += ["AutoGluon"] if options.autogluon else []
with tempfile.TemporaryDirectory() as scratch:
    for arm in options.arms or arms:
        trials = run_arm(arm, Path(scratch))
        table = trials.groupby(level=0, sort=False).mean()
        if arm.endswith("views"):
            table = table.max(axis=1).to_frame("best view alone")
        else:
            table["sd of clean"] = trials["clean"].groupby(level=0).std()
        print()
        row(arm, *table.columns)
        for name, cells in [*table.iterrows(), ("mean", table.mean())]:
            row(name, *cells)
