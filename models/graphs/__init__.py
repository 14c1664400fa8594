"""The parts of Bayesian networks and Markov random fields."""
