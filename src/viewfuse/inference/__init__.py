"""The fitted classifier as a module, running it over samples, and knowing its limits."""

from viewfuse.inference.calibration import Calibration, HeldOutLogits, calibration_sample
from viewfuse.inference.classifier import Classifier
from viewfuse.inference.familiarity import ViewFamiliarity, fit_familiarity
from viewfuse.inference.predict import (
    CLEAN,
    MISSING,
    Corruption,
    Predictions,
    feature_chunks,
    map_samples,
    predict,
)
from viewfuse.inference.view_parts import (
    contributions,
    log_odds,
    logits_alone,
    logits_without,
    tested_views,
)
