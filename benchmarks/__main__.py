"""Run all benchmarks, or the named ones: python -m benchmarks [NAME ...]

VIEWFUSE_DATA names the folder of data sets that docs/results.md describes.
"""

import subprocess
import sys

from benchmarks.tools import machine

NAMES = [
    "regularizers",
    "lenet",
    "startup",
    "commands",
    "meshes",
    "photos",
    "scale",
    "large_csv",
    "attach",
    "overfitting",
    "networks",
    "occlusion",
    "tables",
    "mixed_columns",
    "kinds",
    "limits",
    "unseen",
    "corruptions",
]

print(machine(), flush=True)
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
