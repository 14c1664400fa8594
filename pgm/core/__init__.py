"""What every other layer stands on: errors, columns, beliefs, priors and the float64 scope."""
