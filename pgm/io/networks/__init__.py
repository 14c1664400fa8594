"""Network files: BIF, XMLBIF, Hugin NET, GeNIe XDSL and UAI, plain or gzipped."""

from .content import Network, renormalized
from .files import read_network, write_network

__all__ = ["Network", "read_network", "renormalized", "write_network"]
