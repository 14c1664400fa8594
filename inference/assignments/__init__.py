"""Which group each row belongs to: from log densities to responsibilities, or to a draw."""
