"""Families of columns within the groups of an assignment: naive Bayes, discriminants, mixtures and sequences."""
