"""Network files: BIF, XMLBIF, Hugin NET, GeNIe XDSL, UAI and linear-Gaussian JSON, plain or gzipped."""

from .content import Network, Regression, renormalized
from .files import read_network, write_network

__all__ = ["Network", "Regression", "read_network", "renormalized", "write_network"]
