"""Summaries over draws for many rows, without the model at every draw."""
