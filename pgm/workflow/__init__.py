"""What a researcher does with models: report on them, compare them and study their errors."""

from .comparison import compare
from .curves import learning_curves
from .decomposition import bias_variance
from .descent import double_descent
from .power_scaling import sensitivity
from .reporting import report
from .selection import select
from .study_plots import plot_bias_variance, plot_double_descent, plot_learning_curves

__all__ = [
    "bias_variance",
    "compare",
    "double_descent",
    "learning_curves",
    "plot_bias_variance",
    "plot_double_descent",
    "plot_learning_curves",
    "report",
    "select",
    "sensitivity",
]
