"""The parts of mixtures and hidden Markov models."""
