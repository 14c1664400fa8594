"""A user's own family of columns, made of any NumPyro distribution."""

import numbers
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from .errors import InputError
from .priors import describe
from .records import Record


class Family(Record):
    """Any NumPyro distribution of one number, as a column's family or a hidden Markov model's emission.

    Each class, component or state has its own value of every argument that has a prior, for each column, at the
    site ``<name>_<argument>``. Point estimates come from EM and draws from NUTS. Streams, merging and Dask need
    sufficient statistics, and refuse it.

    Parameters
    ----------
    distribution : type
        A NumPyro distribution class, such as ``dist.VonMises``.
    name : str, optional
        By default the class's name in lower case.
    **arguments : Distribution or number
        For each argument of the class, a prior or a fixed value. The range of the distribution may depend on fixed
        ones only.

    Examples
    --------
    >>> import numpy as np, pgm
    >>> import numpyro.distributions as dist
    >>> wind = pgm.Family(dist.VonMises, loc=dist.Uniform(-np.pi, np.pi), concentration=dist.Gamma(2, 0.1))
    >>> model = pgm.NaiveBayes(families=wind).fit([[-1.2], [-0.8], [1.9], [2.1]], ["wet", "wet", "dry", "dry"])
    >>> model.params_["vonmises_loc"].round(2).tolist()
    [[2.0], [-1.0]]
    """

    distribution: Callable[..., Distribution]
    name: str
    arguments: dict[str, Distribution | ArrayLike]

    def __init__(
        self,
        distribution: Callable[..., Distribution],
        *,
        name: str | None = None,
        **arguments: Distribution | ArrayLike,
    ) -> None:
        if isinstance(distribution, Distribution) or not hasattr(distribution, "__name__"):
            raise InputError(f"Family takes a NumPyro distribution class, such as dist.VonMises, not {distribution!r}.")
        if name is not None and not (isinstance(name, str) and name):
            raise InputError(f"The name of a Family must be text, not {name!r}.")
        for argument, value in arguments.items():
            if not (isinstance(value, Distribution) or _is_numbers(value)):
                raise InputError(
                    "{argument} must be a NumPyro distribution or a finite number, not {value!r}.",
                    cause="invalid argument",
                    argument=argument,
                    value=value,
                )
        if not any(isinstance(value, Distribution) for value in arguments.values()):
            raise InputError(
                f"Give some argument of {distribution.__name__} a prior, or no group can differ from another."
            )
        arguments = {k: np.array(v) if isinstance(v, list | tuple) else v for k, v in arguments.items()}
        vars(self).update(distribution=distribution, name=name or distribution.__name__.lower(), arguments=arguments)

    def __repr__(self) -> str:
        shown = (f"{k}={describe(v) if isinstance(v, Distribution) else v}" for k, v in self.arguments.items())
        return f"Family({self.distribution.__name__}, name={self.name!r}, {', '.join(shown)})"


def _is_numbers(value: object) -> bool:
    cells = np.asarray(value, dtype=object).ravel()
    return all(isinstance(cell, numbers.Real) and np.isfinite(float(cell)) for cell in cells)
