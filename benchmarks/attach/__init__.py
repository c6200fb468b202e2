"""What `attach` gains on models that overfit, beside label smoothing and dropout."""
