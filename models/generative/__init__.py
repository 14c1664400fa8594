"""What naive Bayes, the discriminant, mixtures and hidden Markov models share."""
