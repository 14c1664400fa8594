"""What a researcher does with fitted models."""

from .reporting import report

__all__ = ["report"]
