"""The regularizers and `attach`. This folder imports torch and nothing else."""

from viewfuse.regularizers.attachment import Attachment, attach
from viewfuse.regularizers.base import Regularizer
from viewfuse.regularizers.cca import CCA
from viewfuse.regularizers.corrreg import CorrReg, neuron_correlation
from viewfuse.regularizers.l2 import L2
from viewfuse.regularizers.layers import CorrRegConv2d, CorrRegLinear
from viewfuse.regularizers.minmax import MinMax, min_max
from viewfuse.regularizers.sampler import BalancedBatchSampler

REGULARIZERS: dict[str, type[Regularizer]] = {
    "corrreg": CorrReg,
    "minmax": MinMax,
    "cca": CCA,
    "l2": L2,
}
"""The names that settings use."""

__all__ = [
    "CCA",
    "L2",
    "REGULARIZERS",
    "Attachment",
    "BalancedBatchSampler",
    "CorrReg",
    "CorrRegConv2d",
    "CorrRegLinear",
    "MinMax",
    "Regularizer",
    "attach",
    "min_max",
    "neuron_correlation",
]
