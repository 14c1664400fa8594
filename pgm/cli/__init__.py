"""The ``pgm`` command."""

from .app import main

__all__ = ["main"]
