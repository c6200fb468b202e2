"""Metrics, calibration, robustness and statistics, computed from predictions."""

from viewfuse.evaluation.chance import balanced_sample, is_at_chance
from viewfuse.evaluation.examples import confident_mistakes, map_points
from viewfuse.evaluation.metrics import accuracy, fit_temperature, score
from viewfuse.evaluation.robustness import evenly_spaced, measure_robustness
