"""Generalised linear models and the multilayer perceptron."""
