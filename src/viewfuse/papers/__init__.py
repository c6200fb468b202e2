"""The papers' experiments, as recipes for studies."""
