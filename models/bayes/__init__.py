"""The parts of naive Bayes and the discriminant."""
