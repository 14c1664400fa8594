"""The hidden Markov model.

initial       ~ Dirichlet, or the stationary distribution of the transitions
transition[k] ~ Dirichlet over the allowed moves
theta[k]      ~ the prior of the emission: Gaussian, Poisson or categorical
z[0]          ~ Categorical(initial), in each sequence
z[t]          ~ Categorical(transition[z[t - 1]]), summed out by the forward recursion
x[t]          ~ emission(theta[z[t]])
"""

import numbers
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.sparse.csgraph import connected_components

from pgm.core.arguments import Seed, check_choice, check_count
from pgm.core.beliefs import Between, Duration, Proportions
from pgm.core.constrained import dirichlet
from pgm.core.errors import InputError, warn
from pgm.core.priors import unwrap
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.tables import Table
from pgm.inference import Data, HiddenMarkov, LatentModel, Model, Result, SequenceRows, stationary_distribution

from .base import Encoding
from .latent import hmm_states
from .latent.estimator import LatentStatistics, as_dense
from .latent.hmm_methods import SequenceEstimator
from .latent.priors import Components, model_arguments, transition_prior
from .latent.sequences import step_name
from .latent.simulation import draw_states
from .problem import Fit, Problem, Stated

_DOMAINS = {"gaussian": "real", "poisson": "count", "categorical": "category"}


class MarkovModel(LatentModel):
    """``X`` is the ``Steps`` of all sequences."""

    def program(self, X: Any, y: Any = None) -> None:
        sites = self.sample_sites()
        numpyro.sample("x", HiddenMarkov(self.initial(sites), self.emission, sites, X), obs=X.cells.x.T)


class HiddenMarkovModel(SequenceEstimator):
    """A Markov chain of hidden states, each with its own distribution of what is observed. Gaps are allowed.

    Every method takes one sequence (a 1-D array is one feature), a list of sequences, or their rows end to
    end with ``lengths``. States that nothing tells apart come out in ascending order of their first mean or
    rate, in every draw.

    Parameters
    ----------
    n_states : int
    emission : {"gaussian", "poisson", "categorical"}
        Categorical emissions take one column of symbols.
    covariance_type : {"diag", "full"}
        For Gaussian emissions.
    stationary : bool
        Whether each sequence starts from the chain's stationary distribution, rather than from probabilities
        of its own.
    allowed_transitions : array of shape (n_states, n_states), optional
        False or 0 where the row's state cannot be followed by the column's.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
        Point estimates come from Baum-Welch, with ten starts by default, and draws from Gibbs sampling.
    beliefs : sequence of Between, Proportions and Duration
        ``given`` is a state's number.
    priors, fixed : dict, optional
        Site name to NumPyro distribution, or to known value. The sites are ``initial``, ``transition``, and
        ``mean`` with ``scale`` or ``covariance``, ``rate``, or ``probs``.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> counts = [1, 0, 2, 1, 12, 9, 11, 10, 0, 1]
    >>> model = pgm.HiddenMarkovModel(2, emission="poisson", random_state=0).fit(counts)
    >>> model.predict(counts).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 0, 0]
    """

    _accepted_beliefs = (Between, Proportions, Duration)

    def __init__(
        self,
        n_states: int = 2,
        *,
        emission: str = "gaussian",
        covariance_type: str = "diag",
        stationary: bool = False,
        allowed_transitions: Any = None,
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.covariance_type = covariance_type
        self.stationary = stationary
        self.allowed_transitions = allowed_transitions
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @property
    def startprob_(self) -> np.ndarray:
        """The probability of each state at a sequence's first step."""
        return self.params_["initial"]

    @property
    def transmat_(self) -> np.ndarray:
        """The probability of moving from the row's state to the column's."""
        return self.params_["transition"]

    @property
    def covars_(self) -> np.ndarray:
        """Of Gaussian emissions, shape (states, columns, columns) for either covariance type."""
        return self._covariances()

    @property
    def lambdas_(self) -> np.ndarray:
        """The rates of Poisson emissions, shape (states, columns)."""
        return self._site("rate").mean(0)

    @property
    def emissionprob_(self) -> np.ndarray:
        """The probabilities of categorical emissions, shape (states, symbols)."""
        return self._site("probs").mean(0)

    @property
    def symbols_(self) -> list[Any]:
        """The alphabet of categorical emissions, in the order of the columns of ``probs``."""
        self._site("probs")
        return list(self._fitted.encoding.schema.levels[0])

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        check_choice("emission", self.emission, _DOMAINS)
        check_choice("covariance_type", self.covariance_type, ("diag", "full"))
        check_choice("stationary", self.stationary, (False, True))
        if self.emission == "categorical" and len(table.names) > 1:
            raise InputError(f"Categorical emissions take one column of symbols, but X has {len(table.names)}.")
        schema = Schema.learn(table, _DOMAINS[self.emission])
        encoding = Encoding(self._with_alphabet(schema) if self.emission == "categorical" else schema)
        data = self._encode(encoding, table, y, weight)
        return encoding, data, LatentStatistics.of_all(data)

    def _with_alphabet(self, schema: Schema) -> Schema:
        """A table of ``probs`` over integer symbols has a column for each from 0, whether or not the data do."""
        (priors, fixed), levels = self._priors_and_fixed(), schema.levels[0]
        if not levels:
            raise InputError("Every cell of X is missing, so there are no symbols to fit.")
        table = fixed.get("probs", priors.get("probs", (getattr(self.method, "init", None) or {}).get("probs")))
        shape = table.shape() if isinstance(table, dist.Distribution) else np.shape(np.array(table, dtype=object))
        if not shape or shape[-1] == len(levels) or schema.dtypes:
            return schema
        if not all(isinstance(level, numbers.Real) and level % 1 == 0 for level in levels):
            return schema
        if min(levels) > 0 and max(levels) < shape[-1]:  # as the faces of a die that never showed a six
            warn(
                f"The {shape[-1]} columns of probs are taken as the symbols 0 to {shape[-1] - 1}, but X has no 0. If "
                "they run from 1, make X a pandas category that lists them all."
            )
        return schema.replace(levels={0: tuple(range(shape[-1]))})

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        return Data(as_dense(encoding.schema.encode(table, owner=type(self).__name__, unseen="refuse")), y, weight)

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        allowed, claims = self._allowed(), stated.claims()
        tables = {} if self.stationary else {"initial": dirichlet(np.ones(len(allowed)))}
        tables["transition"] = transition_prior(allowed, stated, claims)
        if self.stationary and "initial" in {*stated.priors, *stated.fixed}:
            raise InputError("With stationary=True the transitions settle 'initial', so it takes no prior or value.")
        own: Any = unwrap(stated.priors["transition"]) if "transition" in stated.priors else None
        if isinstance(own, dist.Dirichlet) and np.shape(own.concentration) in (allowed.shape, allowed.shape[1:]):
            masked = dirichlet(np.array(own.concentration, float) * allowed)
            stated = stated._replace(priors=stated.priors | {"transition": masked})
        kind = self.covariance_type if self.emission == "gaussian" else self.emission
        components = Components(kind, np.arange(len(allowed)), self._noun, encoding.schema, statistics.moments)
        model = MarkovModel(**model_arguments(components, tables, stated, claims), stationary=bool(self.stationary))
        if self.stationary and connected_components(_possible(model, "transition"), connection="strong")[0] > 1:
            raise InputError(
                "stationary=True needs transitions by which every state can reach every other. Use stationary=False."
            )
        return model

    def _allowed(self) -> np.ndarray:
        size = check_count("n_states", self.n_states)
        if self.allowed_transitions is None:
            return np.ones((size, size), bool)
        given = np.asarray(self.allowed_transitions, dtype=object)
        if given.shape != (size, size) or not all(np.ndim(cell) == 0 and cell in (0, 1) for cell in given.flat):
            raise InputError(f"allowed_transitions must be a {size} x {size} table of booleans, or of 0 and 1.")
        if not (allowed := given.astype(bool)).any(1).all():
            raise InputError(
                f"allowed_transitions gives state {allowed.any(1).argmin()} no next state, not even itself."
            )
        return allowed

    def _check(self, problem: Problem) -> None:
        super()._check(problem)
        model: Any = problem.model
        if all(_possible(model, site).all() for site in model.probabilities):
            return
        # Any values that are positive wherever they may be show which data the zeros rule out.
        values = {site: _possible(model, site) * 1.0 for site in model.probabilities}
        values = {site: value / value.sum(-1, keepdims=True) for site, value in values.items()}
        if "probs" not in values:
            centers = np.abs(problem.statistics.moments.mean[:, model.columns]).repeat(model.size, 0)
            values |= model.emission.start(centers, centers**2 + model.emission.variance)
        scores = hmm_states.log_predictive(model, {site: value[None] for site, value in values.items()}, problem.data)
        if np.isinf(scores).any():
            raise InputError(
                f"The data or known states at {step_name(problem.data.y, int(np.isinf(scores).argmax()))} need a "
                "transition or emission that was given probability 0. A zero is structural: correct the data, or "
                "allow it."
            )

    def _rows(self, problem: Problem) -> SequenceRows:
        model: Any = problem.model
        X, marks, weight = problem.data
        return SequenceRows(model, X, marks[:, 0] == 1, marks[:, 1], weight)

    def _result(self, problem: Problem, rng: np.random.Generator) -> Result:
        result = super()._result(problem, rng)
        return result.replace(draws=_with_initial(problem.model, result.draws))

    def _padded(self, model: Any, data: Data) -> Data:
        return self._program_data(model, data)

    def _program_data(self, model: Any, data: Data) -> Data:
        return Data(hmm_states.steps_of(model, data))

    def _draw_prior(self, fit: Fit | Problem, data: Data, n: int, rng: np.random.Generator) -> Sites:
        return _with_initial(fit.model, super()._draw_prior(fit, data, n, rng))

    def _draw_labels(self, model: LatentModel, data: Data, draws: Sites, rng: np.random.Generator) -> np.ndarray:
        return draw_states(draws["initial"], draws["transition"], data.y[:, 0] == 1, rng)

    def _log_likelihood(self, fit: Fit, data: Data, draws: Sites) -> np.ndarray:
        return hmm_states.whole_field(fit.model, draws, data, "log_held_out")

    def _prior_lines(self) -> list[str]:
        lines = super()._prior_lines()
        if self._fitted.model.stationary:
            lines = [line for line in lines if not line.startswith("initial")]
            return ["initial: the stationary distribution of the transitions", *lines]
        return lines


def _possible(model: LatentModel, site: str) -> np.ndarray:
    return model.fixed[site] > 0 if site in model.fixed else model.allowed(site)


def _with_initial(model: Any, draws: Sites) -> Sites:
    return {"initial": stationary_distribution(draws["transition"])} | draws if model.stationary else draws
