"""Fitted estimators to the named values of a saved file, and back. docs/saved-models.md lists the values."""
