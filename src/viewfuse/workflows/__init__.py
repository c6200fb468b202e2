"""Whole jobs: fit, train, inspect and render."""
