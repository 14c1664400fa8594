"""Regressions with group effects: their arrays, likelihoods and posteriors."""
