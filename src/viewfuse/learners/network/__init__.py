"""The learner that trains a neural network by gradient descent."""
