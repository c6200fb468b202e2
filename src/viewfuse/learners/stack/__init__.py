"""The default learner: experts for each view, combined by their answers on held-out rows."""
