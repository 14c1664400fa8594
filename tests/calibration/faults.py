"""Samplers that are wrong on purpose, which calibration must catch. Each patches one function while it runs."""

import dataclasses
import functools
from unittest import mock

import numpy as np

from pgm.core.constrained import dirichlet
from pgm.inference.families.poisson import Poisson
from pgm.inference.families.wishart import NormalInverseWishart
from pgm.inference.groups import sweep
from pgm.models.graphs import network_solvers

from .cases import CASES


def _faulty(name, about, owner, attribute, wrong, **changes):
    """The case ``name``, in which ``wrong(original, *arguments)`` stands in for a function."""
    original = getattr(owner, attribute)
    context = functools.partial(mock.patch.object, owner, attribute, lambda *arguments: wrong(original, *arguments))
    return dataclasses.replace(CASES[name], about=f"`{name}`: {about}", context=context, **changes)


def _one_more_row(posterior, *arguments):
    found = posterior(*arguments)
    return found.replace(exposure=found.exposure + 1)


def _no_rows(posterior, family, statistics, *arguments):
    return posterior(family, statistics.replace(count=0 * statistics.count), *arguments)


def _one_more_degree(given, *arguments):
    found = given(*arguments)
    return found.replace(dof=found.dof + 1)


def _one_more_case(sample_tables, graph, concentration, *arguments):
    return sample_tables(graph, concentration + np.eye(len(concentration))[-1], *arguments)


def _one_more_stay(run_gibbs, kernel, *arguments):
    priors = kernel.model.priors
    wrong = priors | {"transition": dirichlet(priors["transition"].concentration + np.diag([0, 1]))}
    return run_gibbs(kernel.replace(model=kernel.model.replace(priors=wrong)), *arguments)


FAULTS = {
    "fault-rows": _faulty("nb-poisson", "each class counts one row too many", Poisson, "posterior", _one_more_row),
    "fault-degrees": _faulty(
        "discriminant-tied", "one degree of freedom too many", NormalInverseWishart, "given", _one_more_degree
    ),
    "fault-cell": _faulty(
        "network-gaps", "one cell of one table counts one too many", network_solvers, "sample_tables", _one_more_case
    ),
    "fault-transition": _faulty(
        "hmm-poisson", "one transition is counted once too often", sweep, "run_gibbs", _one_more_stay
    ),
    "fault-no-data": _faulty(
        "nb-poisson", "the rates are drawn from their prior", Poisson, "posterior", _no_rows, replicates=200
    ),
}
