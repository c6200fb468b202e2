"""Encoders, fusion networks and the papers' networks. Nothing here knows of files."""

from viewfuse.models.backbones import (
    DEFAULT_PRETRAINED,
    SMALL_CNN,
    SmallCNN,
    TimmBackbone,
    Weights,
    output_width,
)
from viewfuse.models.fusion import FusionNet, Trunk
from viewfuse.models.image_preprocessing import PIXEL_MIDDLE, PIXEL_STEP, PREPROCESSING
from viewfuse.models.network import Network, NetworkOptions, Output, SequentialNetwork
from viewfuse.models.scaling import Standardize
from viewfuse.models.within_class import WithinClassWhitening
