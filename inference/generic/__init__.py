"""What any program gets from its NumPyro code alone."""
