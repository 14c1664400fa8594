# ruff: noqa: F401
