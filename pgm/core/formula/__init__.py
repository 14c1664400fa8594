"""Formulas in lme4's notation, with R's meaning. A formula is data: nothing here evaluates it as Python.

``parse`` reads the text, ``FormulaDesign.learn`` finds centres, knots and levels in a table, and the design's ``apply``
turns any table into matrices.
"""

from .combination import linear_combination
from .design import FormulaDesign, GroupDesign, GroupRows, Matrices
from .formula import Formula, parse

__all__ = ["Formula", "FormulaDesign", "GroupDesign", "GroupRows", "Matrices", "linear_combination", "parse"]
