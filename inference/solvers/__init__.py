"""Algorithms as pure steps over immutable state. One loop drives the optimisers, and one runner the chains."""
