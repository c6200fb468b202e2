"""Multi-view classification with the CorrReg and Min-Max regularizers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viewfuse.errors import InputError, InputWarning
    from viewfuse.estimator import MultiViewClassifier
    from viewfuse.loading import Views
    from viewfuse.regularizers import (
        CCA,
        L2,
        Attachment,
        BalancedBatchSampler,
        CorrReg,
        CorrRegConv2d,
        CorrRegLinear,
        MinMax,
        attach,
        min_max,
        neuron_correlation,
    )
    from viewfuse.runs.folder import load
    from viewfuse.runs.run import Run
    from viewfuse.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "CCA",
    "L2",
    "Attachment",
    "BalancedBatchSampler",
    "CorrReg",
    "CorrRegConv2d",
    "CorrRegLinear",
    "InputError",
    "InputWarning",
    "MinMax",
    "MultiViewClassifier",
    "Run",
    "Views",
    "attach",
    "load",
    "min_max",
    "neuron_correlation",
    "train",
]

# Names load on first use, so that `viewfuse --help` never waits for torch.
_HOMES = dict.fromkeys(__all__, "regularizers") | {
    "InputError": "errors",
    "InputWarning": "errors",
    "Run": "runs.run",
    "Views": "loading",
    "MultiViewClassifier": "estimator",
    "load": "runs.folder",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'viewfuse' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"viewfuse.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
