# ruff: noqa: F401
from .boosting import samme
from .cart import Limits, SortedColumns, grow_tree
from .glm import LogRate, UnitNormal
from .linear import LinearPosterior
from .perceptron import fit_perceptron
from .smo import Kernel, kernel_products, solve_dual
from .splits import Criterion
from .tree import LEAF, Tree
