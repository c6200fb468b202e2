"""`viewfuse demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

from viewfuse.cli import options as arg
from viewfuse.cli.options import option
from viewfuse.cli.output import show
from viewfuse.cli.predict import predict
from viewfuse.cli.train import train


def demo(
    out: Annotated[
        Path | None, option("Keep the run here. Default: a temporary folder.", "RUN")
    ] = None,
    overwrite: arg.Overwrite = False,
) -> None:
    """Do the whole job on scikit-learn's digits, offline."""
    from viewfuse.workflows.demo import write_digits

    folder = Path(tempfile.mkdtemp(prefix="viewfuse-demo-"))
    data, run, guesses = folder / "digits.csv", out or folder / "run", folder / "predictions.csv"
    write_digits(data)
    show("Each 8 x 8 digit is cut into a top and a bottom view.", "")
    show(f"$ viewfuse train {data} --out {run}")
    train(data, run, overwrite=overwrite)
    show("", f"$ viewfuse predict {run} {data} --out {guesses}")
    predict(run, data, guesses)
    show(*guesses.read_text(encoding="utf-8").splitlines()[:4])
