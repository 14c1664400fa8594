"""Result tables: coefficients, contrasts, marginal effects and expected responses, with their uncertainty."""

from .estimates import Estimates, draws_table, estimates_table

__all__ = ["Estimates", "draws_table", "estimates_table"]
