"""Multi-view classification with the CorrReg and Min-Max regularizers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viewfuse.errors import InputError
    from viewfuse.estimator import MultiViewClassifier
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
    from viewfuse.training.folder import load
    from viewfuse.training.job import train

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
    "MinMax",
    "MultiViewClassifier",
    "attach",
    "load",
    "min_max",
    "neuron_correlation",
    "train",
]

# Names load on first use, so that `viewfuse --help` never waits for torch.
_HOMES = dict.fromkeys(__all__, "regularizers") | {
    "InputError": "errors",
    "MultiViewClassifier": "estimator",
    "load": "training.folder",
    "train": "training.job",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'viewfuse' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"viewfuse.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
