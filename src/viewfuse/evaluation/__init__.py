"""Metrics, intervals, robustness and importance, computed from predictions."""

from viewfuse.evaluation.chance import balanced_sample, is_at_chance
from viewfuse.evaluation.examples import confident_mistakes, map_points
from viewfuse.evaluation.metrics import accuracy, fit_temperature, score
