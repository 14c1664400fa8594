"""Result tables: coefficients, contrasts, marginal effects and expected responses, with their uncertainty."""

from .averages import MeanResponse, frame_of
from .estimates import Estimates, draws_table, estimates_table
from .information import estimates_of
from .methods import Coefficients, ResultTables, by_class
from .predictors import Predictor

__all__ = [
    "Coefficients",
    "Estimates",
    "MeanResponse",
    "Predictor",
    "ResultTables",
    "by_class",
    "draws_table",
    "estimates_of",
    "estimates_table",
    "frame_of",
]
