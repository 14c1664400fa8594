"""The hidden Markov model.

initial       ~ Dirichlet, or the stationary distribution of the transitions
transition[k] ~ Dirichlet over the allowed moves
theta[k]      ~ the prior of the emission's family
z[0]          ~ Categorical(initial), in each sequence
z[t]          ~ Categorical(transition[z[t - 1]]), summed out by the forward recursion
x[t]          ~ emission(theta[z[t]])

With covariates c, the odds of the move from j to k after step t are multiplied by exp(transition_coef[j, k] . c[t]),
where c is centred. With predictors or lags, the mean of x[t] is a regression on them.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import numpyro
from numpy.typing import ArrayLike

from pgm.core.arguments import Seed, check_choice, check_count
from pgm.core.beliefs import Between, Duration, Proportions
from pgm.core.errors import InputError
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import Block, Emission, HiddenMarkov, MarkovChain, stationary_distribution

from .generative import gaussians
from .generative.hmm_future import Forecasting
from .generative.hmm_sampling import Sampling
from .generative.inputs import TermsLike
from .generative.reader import Families, FamilyLike
from .generative.regressions import tied_sites
from .generative.states import States, StepReader, chain_arguments
from .shared.fitted import Stated
from .shared.readers import Survey


class MarkovModel(States):
    def program(self, X: Block, y: None = None) -> None:
        chain = {site: numpyro.sample(site, self.priors[site]) for site in self.chain.sites}
        initial = stationary_distribution(chain["transition"]) if self.chain.stationary else chain["initial"]
        transition = self.chain.transition(chain, X.marks)  # one matrix, or under covariates one for each step

        theta = {site: numpyro.sample(site, self.priors[site]) for part in self.parts for site in part.sites}
        emission = Emission(self, theta, X)  # in each state, without the gaps

        # X also marks where each sequence begins, and any states that are known.
        numpyro.sample("x", HiddenMarkov(initial, transition, emission), obs=emission.observed)


class HiddenMarkovModel(Forecasting, Sampling):
    """A Markov chain of hidden states, each with its own distribution of what is observed. Gaps are allowed.

    Every method takes one sequence (a 1-D array is one feature), a list of sequences, or their rows end to
    end with ``lengths``. States that nothing tells apart come out in ascending order of their first mean or
    rate, in every draw.

    Parameters
    ----------
    n_states : int
    emission : str or Family
        The family of every column, as in :class:`NaiveBayes`, but not "multinomial". Categorical emissions take one
        column of symbols.
    families : str, Family or dict, optional
        In place of ``emission``: as in :class:`NaiveBayes`, whose sites the columns then have. Those that it does
        not name go by their type, so ``{}`` reads every column so.
    predictors : str or list, optional
        A formula's right side, or a list of columns. Each modelled column's mean is a regression on them, with the
        sites ``intercept`` and ``coef`` for each state in the place of its mean.
    covariates : str or list, optional
        In the same form. The move out of a step is a multinomial logit on that row's values. ``transition`` then
        holds at their training mean, and ``transition_coef`` has their effects on the log odds against staying.
    lags : int
        Each Gaussian column also depends on this many of its own last values, which are its last terms in ``coef``.
        The likelihood is conditional on each sequence's first ``lags`` steps, and the chain starts after them.
    tied : sequence of str
        Sites that all states share, such as ``"scale"``.
    sequence : column name, optional
        The column or index level that names each row's sequence. Sequences may be interleaved, each in the order of
        its steps, and answers come in the order of the rows.
    covariance_type : {"diag", "full"}
        For Gaussian emissions.
    stationary : bool
        Whether each sequence starts from the chain's stationary distribution, rather than from probabilities
        of its own.
    allowed_transitions : array of shape (n_states, n_states), optional
        False or 0 where the row's state cannot be followed by the column's.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
        Point estimates come from Baum-Welch, from many starts by default, and draws from Gibbs sampling.
    beliefs : sequence of Between, Proportions and Duration
        ``given`` is a state's number.
    priors, fixed : dict, optional
        Site name to NumPyro distribution, or to known value. The sites are ``initial``, ``transition``, and
        ``mean`` with ``scale`` or ``covariance``, ``rate``, ``probs``, or else ``<family>_<parameter>``.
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
        emission: FamilyLike = "gaussian",
        families: Families = None,
        predictors: TermsLike = None,
        covariates: TermsLike = None,
        lags: int = 0,
        tied: Sequence[str] = (),
        sequence: Hashable = None,
        covariance_type: str = "diag",
        stationary: bool = False,
        allowed_transitions: ArrayLike | None = None,
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.families = families
        self.predictors = predictors
        self.covariates = covariates
        self.lags = lags
        self.tied = tied
        self.sequence = sequence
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
        """The probability of moving from the row's state to the column's, at the mean of any covariates."""
        return self.params_["transition"]

    @property
    def means_(self) -> np.ndarray:
        """The means of Gaussian emissions, shape (states, columns). An ignored column has its one value."""
        return gaussians.means(self._fitted)

    @property
    def covars_(self) -> np.ndarray:
        """Of Gaussian emissions, shape (states, columns, columns) for either covariance type."""
        return gaussians.covariance_matrices(self._fitted)

    @property
    def lambdas_(self) -> np.ndarray:
        """The rates of Poisson emissions, shape (states, columns)."""
        return gaussians.site_draws(self._fitted, "poisson_rate" if "poisson_rate" in self.params_ else "rate").mean(0)

    @property
    def emissionprob_(self) -> np.ndarray:
        """The probabilities of categorical emissions, shape (states, symbols)."""
        return gaussians.site_draws(self._fitted, "probs").mean(0)

    @property
    def symbols_(self) -> list[Hashable]:
        """The alphabet of categorical emissions, in the order of the columns of ``probs``."""
        gaussians.site_draws(self._fitted, "probs")
        return list(self._fitted.encoding.schema.levels[self._fitted.model.parts[0].columns[0]])

    def _reader(self, classes: VectorLike | None = None) -> StepReader:
        check_choice("covariance_type", self.covariance_type, ("diag", "full"))
        stated = (getattr(self.method, "init", None), self.priors, self.fixed)
        table = next((own["probs"] for own in stated[::-1] if isinstance(own, Mapping) and "probs" in own), None)
        if self.families is not None and self.emission != "gaussian":
            raise InputError(Message("{@emission} and {@families} both say what the columns are. Keep one."))
        families = self.emission if self.families is None else self.families
        gaussian = gaussians.GAUSSIANS[self.covariance_type]
        reader = StepReader(type(self).__name__, 0.0, families, gaussian, None, self.predictors, self.covariates)
        return reader.replace(is_emission=self.families is None, probs=table, lags=check_count("lags", self.lags, 0))

    def _encoder(self) -> StepReader:
        return StepReader(type(self).__name__, 0.0, None, gaussians.GAUSSIANS["diag"])

    def _model(self, survey: Survey, stated: Stated) -> MarkovModel:
        check_choice("stationary", self.stationary, (False, True))
        chain = MarkovChain(check_count("n_states", self.n_states), bool(self.stationary))
        parts = self._reader().parts(survey.digest.encoding)
        arguments = chain_arguments(chain, self.allowed_transitions, parts, survey, stated, tied_sites(self.tied))
        return MarkovModel(**arguments).with_references()
