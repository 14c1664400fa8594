"""The parts of the deep generative classifier that know tables."""
