"""The default model's modules: experts that each score the classes, and their combiner."""
