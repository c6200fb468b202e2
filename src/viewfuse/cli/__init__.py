"""The command line: parsing and printing only. Heavy imports wait until a command runs."""

import re
import signal
import sys
import warnings

from viewfuse.cli import studying, training, using
from viewfuse.cli.options import app
from viewfuse.errors import InputError

__all__ = ["app", "main", "studying", "training", "using"]


def main() -> None:
    # Leaving by an exception removes partial files and frees the lock.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Pillow warns of odd metadata, and of sizes for which viewfuse has its own limit.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        app()
    except InputError as error:
        problem = str(error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        problem = f"{place}{error.strerror or error}. Mend that and run the command again."
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search(
            "out of memory|allocate memory", str(error)
        ):
            raise
        problem = "out of memory. Lower train.batch_size, images.size or data.memory_gb."
    from viewfuse.cli.terminal import printable

    sys.exit(f"error: {printable(problem)}")
