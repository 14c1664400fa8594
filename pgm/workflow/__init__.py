"""What a researcher does with fitted models."""

from .comparison import compare
from .reporting import report

__all__ = ["compare", "report"]
