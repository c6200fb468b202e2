"""Accuracy, robustness and fit time on twelve multi-view tables, beside other tools."""
