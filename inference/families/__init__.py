"""Distributions of columns, written once for every generative model."""
