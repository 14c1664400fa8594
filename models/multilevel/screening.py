"""The look, before a fit, for what the rows cannot estimate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgm.core.errors import InputError, listing, warn_ignored
from pgm.core.priors import is_flat
from pgm.core.settings import MLE, Method, PointMethod
from pgm.core.wording import Message
from pgm.inference import WIDE, Data, Multilevel, check_hessian_fits, dependencies, free_cells, rising_direction

from ..discriminative.verdicts import drops_collinear, no_estimate
from .layout import Linear
from .reader import FormulaEncoding
from .scales import Scales

Entries = tuple[tuple[str, int], ...]  # each a site, and a position on its last axis


class Screening(NamedTuple):
    """``data`` holds the program's ``X``, and ``spoken`` the coefficients about which the user has said something."""

    model: Multilevel
    encoding: FormulaEncoding
    data: Data
    scales: Mapping[str, Scales]
    settings: Method
    spoken: Entries

    def ignored(self) -> Entries:
        """The coefficients that have no estimate and are to be held at 0. It refuses a model that has no answer."""
        self._check_groups()
        found: Entries = ()
        for linear in self.encoding.layout.linear:
            free = np.atleast_2d(free_cells(self.model, linear.coef_site, self.model.priors[linear.coef_site].shape()))[
                0
            ]
            kept = self._without_collinear(linear, self._without_constant(linear, free))
            if not linear.parameter and self._is_unpenalized(linear):
                self._check_separation(linear, kept)
            found += tuple((linear.coef_site, int(j)) for j in np.flatnonzero(free & ~kept))
        return found

    def _is_unpenalized(self, linear: Linear) -> bool:
        return isinstance(self.settings, MLE) or is_flat(self.model.priors[linear.coef_site])

    def _names(self, linear: Linear, columns: Sequence[int] | np.ndarray) -> list[str]:
        return [linear.named(self.encoding.designs[linear.parameter].names[j]) for j in columns]

    def _check_groups(self) -> None:
        if self.encoding.family not in ("gaussian", "lognormal") or "sigma" in (
            *self.model.fixed,
            *self.encoding.known,
        ):
            return
        for term, group in zip(self.data.X.groups, self.encoding.formula.groups, strict=True):
            if term.n_levels == len(self.data.weight) and term.sd_site not in self.model.fixed:
                raise InputError(
                    "The grouping {name!r} has one level a row, so its effects cannot be told from the noise. Remove "
                    "its term, or if the noise is known, give 'sigma' in {@fixed}.",
                    cause="one level a row",
                    name=group.name,
                    column=group.columns[0],
                )

    def _without_constant(self, linear: Linear, free: np.ndarray) -> np.ndarray:
        idle = free & self.scales[linear.parameter].constant
        if not self._is_unpenalized(linear):  # a combination of levels that has no rows can keep its prior
            is_spoken = np.array([(linear.coef_site, j) in self.spoken for j in range(linear.width)], bool)
            idle &= ~is_spoken & ~self.encoding.designs[linear.parameter].is_indicator
        elif idle.any() and not isinstance(self.settings, PointMethod):
            template = "The term {column!r} is constant, so a flat prior leaves no posterior. Drop it."
            raise InputError(template, cause="constant column", column=self._names(linear, np.flatnonzero(idle))[0])
        warn_ignored(self._names(linear, np.flatnonzero(idle)))
        return free & ~idle

    def _without_collinear(self, linear: Linear, free: np.ndarray) -> np.ndarray:
        scales, is_unpenalized = self.scales[linear.parameter], self._is_unpenalized(linear)
        watched = free & ~scales.constant
        if not is_unpenalized:
            if watched.sum() > min(WIDE, len(self.data.weight)):
                return free
            # Columns often share their gaps, and under a proper prior that does no harm.
            watched[linear.width - len(self.encoding.designs[linear.parameter].marked or ()) :] = False
        check_hessian_fits(linear.width)
        columns = np.flatnonzero(watched)
        scaled = self._standardized(linear, watched) * np.sqrt(self.data.weight)[:, None]
        if not (dependent := dependencies(scaled.T @ scaled)):
            return free
        first, *later = dependent
        finding = Message(
            "Collinear terms: {column!r} is a linear function of {others}{more}.",
            "collinear columns",
            column=self._names(linear, [columns[first]])[0],
            others=listing(self._names(linear, columns[dependent[first]])),
            more=f", and earlier terms also determine {listing(self._names(linear, columns[later]))}" if later else "",
        )
        if not drops_collinear(finding, "term", is_unpenalized, self.settings):
            return free
        return free & ~np.isin(np.arange(len(free)), columns[list(dependent)])

    def _standardized(self, linear: Linear, kept: np.ndarray) -> np.ndarray:
        """Columns that span the same as the kept terms, beside any free intercept."""
        scales, features = self.scales[linear.parameter], np.asarray(linear.predictors(self.data.X).features)
        is_centered = not {linear.intercept_site, "cutpoints"} & self.model.fixed.keys()
        if scales.basis is not None and is_centered and not scales.basis[np.ix_(~kept, kept)].any():
            return scales.standardized(features)[:, kept]
        columns = features[:, kept] - scales.center[kept] * is_centered
        return columns / np.abs(columns).max(0).clip(1e-300)

    def _check_separation(self, linear: Linear, kept: np.ndarray) -> None:
        model, X, columns = self.model, self.data.X, np.flatnonzero(kept)
        level = "cutpoints" if "cutpoints" in model.priors else "intercept"
        is_free = level in model.priors.keys() - model.fixed.keys()
        has_constant = is_free and level == "intercept" and (isinstance(self.settings, MLE) or len(columns) > 0)
        design = np.column_stack([self._standardized(linear, kept), np.ones((len(X.features), int(has_constant)))])
        if (margins := model.family.margins(sparse.csr_array(design), self.data.y, X.known)) is None:
            return
        size = design.shape[1] * int(np.prod(model.outputs))
        if (direction := rising_direction(sparse.csr_array(margins)[:, : None if is_free else size])) is None:
            return
        sizes = np.abs(direction[:size]).reshape(-1, design.shape[1]).max(0)[: len(columns)]
        raise no_estimate(model.family.runaway(listing(self._names(linear, columns[sizes > 1e-6]))), self.settings)
