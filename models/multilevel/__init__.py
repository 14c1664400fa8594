"""The parts of ``Regression``: its rows, priors, solvers and predictions."""
