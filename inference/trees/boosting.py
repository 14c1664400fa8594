"""AdaBoost for any number of classes: the SAMME rounds of Zhu, Zou, Rosset and Hastie."""

from collections.abc import Callable, Iterator

import numpy as np

from ..model import Data
from .tree import Tree

_EPSILON = np.finfo(float).eps


def samme(
    grow: Callable[[np.ndarray], Tree], data: Data, n_classes: int, learning_rate: float
) -> Iterator[tuple[Tree, float, float]]:
    """Each round's tree, vote and weighted error, until a tree is perfect or no better than chance."""
    # Weights are kept as logarithms of a factor on the user's, so that no learning rate overflows them.
    log_factor, given = np.zeros(len(data.weight)), data.weight / data.weight.sum()
    while True:
        factor = np.exp(log_factor - log_factor.max())
        weight = given * np.maximum(factor / (given @ factor), _EPSILON)
        tree = grow(weight * data.weight.sum())  # a leaf's interval takes weights as counts
        wrong = tree.winners[tree.apply(data.X)] != data.y
        error = weight @ wrong / weight.sum()
        if error >= 1 - 1 / n_classes - 1e-12:
            return
        if error == 0:
            yield tree, 1.0, 0.0
            return
        vote = learning_rate * (np.log((1 - error) / error) + np.log(n_classes - 1))
        yield tree, vote, error
        log_factor = np.log(weight / given) + vote * wrong
