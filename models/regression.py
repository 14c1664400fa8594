"""Regression from a formula, with group effects. Its default priors:

    coef              ~ Normal(0, 2.5 * unit / sd of each term), unless a belief says otherwise
    intercept         ~ Normal(baseline - coef . mean of the terms, 2.5 * unit)
    for each group term, (columns | group):
        sd            ~ Exponential(mean = unit / sd of each column)
        corr          ~ LKJ(2)
        effects[j]    ~ Normal(0, diag(sd) corr diag(sd)), for each level j
    predictor[i]      = offset[i] + intercept + coef . x[i] + sum over the group terms of effects[level of i] . z[i]
    y[i]              ~ family(predictor[i], auxiliary parameters)

The family chooses the baseline, the unit, and the priors of its auxiliary parameters. Such a parameter may instead have
population terms of its own, or be known for each row.
"""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice
from pgm.core.beliefs import OddsRatio, RateRatio, Slope
from pgm.core.errors import InputError, warn
from pgm.core.precision import in_float64
from pgm.core.priors import site_mapping
from pgm.core.records import Array
from pgm.core.settings import MLE, Method, settings_for
from pgm.core.sources import InMemory, Rows
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import Data, MultilevelRows

from .multilevel.definition import MultilevelDefinition
from .multilevel.reader import FormulaReader, family_of, read_rows
from .multilevel.tables import MultilevelTables
from .shared.criteria import criterion, point_fit
from .shared.export import weights_doubt
from .shared.fitted import Stated
from .shared.readers import Survey


class MultilevelModel(MultilevelDefinition):
    def program(self, X: MultilevelRows, y: Array | None = None) -> None:
        # The coefficients and intercepts, the auxiliary parameters, and each group term's spreads and correlations.
        sites = {site: numpyro.sample(site, prior) for site, prior in self.priors.items()}
        predictor = self.population(X, sites)  # offset + intercept + coef . x, for each output and row
        for term in X.groups:
            one_level = dist.MultivariateNormal(scale_tril=term.root(sites)[..., None, :, :], validate_args=False)
            effects = numpyro.sample(term.effects_site, one_level.expand((*self.outputs, term.n_levels)))
            predictor += (effects[..., term.index, :] * term.values).sum(-1)
        response = self.family.distribution(self.family.location(predictor), self.auxiliary(X, sites))
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", response, obs=y)


class Regression(MultilevelTables):
    """Regression from a formula in lme4's notation, with group effects and thirteen families of response.

    With group terms, "mle" and "map" maximise the likelihood with the effects integrated out: exactly for a Gaussian
    response, and else by Laplace's approximation. "mcmc" gives the exact posterior.

    Parameters
    ----------
    formula : str
        Such as ``"Reaction ~ Days + (Days | Subject)"``. It is never run as Python.
    family : str
        "gaussian", "student_t", "lognormal", "gamma", "beta", "bernoulli", "binomial", "poisson", "negative_binomial",
        "zero_inflated_poisson", "zero_inflated_negative_binomial", "ordinal" or "categorical".
    link : str, optional
        "probit" or "cloglog" in place of "logit", for a Bernoulli, binomial or beta response; "probit" for an ordinal.
    auxiliary : dict, optional
        A parameter of the family, such as "sigma" or "zero_prob", to population terms for its log or logit: ``"~ x"``.
    reml : bool
        Whether ``method="mle"`` maximises the restricted likelihood of a Gaussian response.
    missing : {"error", "drop", "indicator"}
        Whether a gap is refused, leaves its row out with a warning, or is filled with the mean and marked by a term.
    method : {"map", "mle", "mcmc", "svi"} or settings
    beliefs : sequence of Slope, OddsRatio or RateRatio
        Whichever suits the link.
    priors : dict, optional
        The name of a site, a term (``"Days"``) or a component (``"sd(1|Subject)"``) to a NumPyro distribution, in the
        data's own units. The narrower name wins.
    fixed : dict, optional
        The same names to known values. "sigma" may have a value for each row, or name the column that holds them.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pandas as pd, pgm
    >>> data = pd.DataFrame({"y": [1, 3, 4, 6, 7, 9], "batch": list("aabbcc")})
    >>> model = pgm.Regression("y ~ 1 + (1 | batch)", method="mle", reml=True).fit(data)
    >>> [round(model.params_[site].item() ** 2, 4) for site in ("sd_batch", "sigma")]
    [8.0, 2.0]
    >>> model.predict(pd.DataFrame({"batch": ["c", "a new one"]})).round(2).tolist()
    [7.67, 5.0]
    """

    _accepted_beliefs = (Slope, OddsRatio, RateRatio)

    def __init__(
        self,
        formula: str,
        *,
        family: str = "gaussian",
        link: str | None = None,
        auxiliary: Mapping[str, str] | None = None,
        reml: bool = False,
        missing: str = "error",
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.auxiliary = auxiliary
        self.reml = reml
        self.missing = missing
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @in_float64
    def fit(self, data: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Fit the model by the estimator's ``method``.

        Parameters
        ----------
        data : table of shape (rows, columns)
        y : array of shape (rows,), optional
            The response, if the formula has no left side or ``data`` lacks its column. Given both, they must agree.
            Successes and failures have shape (rows, 2).
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row in the same group, and 0 an absent one.

        Returns
        -------
        self
        """
        check_choice("reml", self.reml, (True, False))
        settings = settings_for(self.method)
        if self.reml and (self.family != "gaussian" or not isinstance(settings, MLE) or settings.solver != "auto"):
            template = "{@reml=True} needs {@method='mle'}, with its own solver, and {@family='gaussian'}."
            raise InputError(template, cause="invalid argument", argument="reml")
        return self._fit(InMemory(read_rows(data, y, sample_weight, self._by_row())))

    @property
    def coef_(self) -> np.ndarray:
        """Shape (terms,), or for a categorical response (classes but the first, terms)."""
        return self.params_["coef"]

    @property
    def intercept_(self) -> float | np.ndarray:
        """0 if the model has none."""
        return self.params_.get("intercept", np.zeros(self.coef_.shape[:-1]))[()]

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each population term, such as ``Days`` or ``age:Sex[Male]``."""
        return np.array(self._encoding.formula.names, dtype=object)

    @property
    def log_likelihood_(self) -> float:
        """Of a point fit, with all constants and the group effects integrated out. Under REML, the restricted one."""
        if self._fitted.is_posterior:
            raise AttributeError("Only a point fit has log_likelihood_. Use method='mle', or pgm.compare.")
        return float(self._fitted.statistics.log_likelihood)

    @in_float64
    def aic(self, data: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> float:
        """Akaike's information criterion of a point fit, as R reports it. Smaller is better.

        Parameters
        ----------
        data, y, sample_weight
            As for :meth:`fit`. Other rows than the training ones are scored at the same estimates, in new groups.

        Returns
        -------
        float
        """
        return self._criterion("aic", data, y, sample_weight)

    @in_float64
    def bic(self, data: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> float:
        """The Bayesian information criterion of a point fit, with the number of rows as the sample's size.

        Parameters
        ----------
        data, y, sample_weight
            As for :meth:`aic`.

        Returns
        -------
        float
        """
        return self._criterion("bic", data, y, sample_weight)

    def _criterion(self, name: str, data: TableLike, y: VectorLike | None, sample_weight: VectorLike | None) -> float:
        fit, rows = point_fit(self._fitted, name), self._read(data, y, sample_weight)
        return criterion(name, self._likelihood_of(rows, name), fit.statistics.n_parameters, rows.weight.sum())

    def _likelihood_of(self, rows: Data, wanted: str) -> float:
        fit = self._fitted
        fit.model.observed(fit, rows)
        if fit.fingerprint.matches(fit.encoding, rows):
            if weights_doubt(fit, rows) is None:
                return self.log_likelihood_
            template = (
                "These are the training rows, but with other weights. For the fit's {wanted}, pass its {argument}."
            )
            warn(Message(template, "weighted fit", argument="sample_weight", wanted=wanted))
        return fit.model.marginal_likelihood(rows, fit.result.estimate)

    def _by_row(self) -> dict[str, object]:
        """The auxiliary parameters that are fixed at a value for each row, or at a column."""
        parameters = family_of(self.family, self.link).auxiliary
        fixed = site_mapping("fixed", self.fixed).items()
        return {name: own for name, own in fixed if name in parameters and (isinstance(own, str) or np.size(own) > 1)}

    def _reader(self, classes: VectorLike | None = None) -> FormulaReader:
        by_row, fixed = self._by_row(), tuple(site_mapping("fixed", self.fixed))
        return FormulaReader(
            type(self).__name__, self.formula, self.auxiliary, self.family, self.missing, by_row, fixed
        )

    def _stated(self, settings: Method) -> Stated:
        stated, by_row = super()._stated(settings), self._by_row()
        return stated._replace(fixed={name: value for name, value in stated.fixed.items() if name not in by_row})

    def _model(self, survey: Survey, stated: Stated) -> MultilevelModel:
        return MultilevelModel.of(family_of(self.family, self.link), survey, stated, bool(self.reml))

    def _bound(self, rows: Rows) -> Callable[[], None]:
        if self.__sklearn_is_fitted__():
            self._fitted.model.check_program(self._encode(rows))
        return super()._bound(rows)
