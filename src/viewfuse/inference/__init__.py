"""The fitted classifier as a module, and running it over samples."""

from viewfuse.inference.classifier import Classifier
from viewfuse.inference.predict import CLEAN, MISSING, Corruption, Predictions, predict
