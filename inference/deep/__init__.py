"""Variational autoencoders with a class: their networks, bounds, training and answers."""
