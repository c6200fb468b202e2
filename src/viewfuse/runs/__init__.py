"""A trained model as users hold it: predicting, saving, loading and ONNX."""

from viewfuse.runs.folder import DESCRIPTION, check_destination, load, require_unused, save
from viewfuse.runs.run import Run
