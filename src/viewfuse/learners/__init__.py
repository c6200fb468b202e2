"""Features and labels in, a module out. `base.Learner` is the interface."""

from viewfuse.learners.base import Budget, Fitted, Learner, Stage
from viewfuse.learners.baselines import BASELINES
from viewfuse.learners.context import Encoders, FitContext, Tracker
from viewfuse.learners.registry import LEARNERS, learner_for
