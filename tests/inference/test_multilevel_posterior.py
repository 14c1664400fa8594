"""The multilevel sampler's coordinates, held against the program and against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from pgm.core.precision import in_float64, to_host
from pgm.inference import RESPONSES, Data, GroupTerm, MultilevelRows, Predictors
from pgm.inference.generic.objective import Objective
from pgm.inference.multilevel.posterior import padded
from pgm.inference.multilevel.reference import whitened_posterior
from pgm.inference.multilevel.transport import Collapsed, points
from pgm.inference.solvers.adaptive_hmc import evaluator
from pgm.inference.solvers.whitening import Bend, Whitened
from pgm.models.regression import MultilevelModel

N_ROWS = 60
RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(N_ROWS, 3)) + np.array([0, 0, 20])
WEIGHT = RNG.uniform(0.5, 2, N_ROWS)
NUMBERS = FEATURES[:, 0] + np.arange(N_ROWS) % 5 + RNG.normal(size=N_ROWS)
ONES = np.ones((N_ROWS, 1))
SLOPES = GroupTerm("g", np.arange(N_ROWS) % 5, np.hstack([ONES, FEATURES[:, :1]]), 5)


def posed(family, y, terms, priors=(), outputs=(), auxiliary=None, known=None, **stated):
    priors = {"coef": dist.Normal(np.zeros((*outputs, 3)), 2.0), **dict(priors)}
    if family != "ordinal":
        priors["intercept"] = dist.Normal(np.zeros(outputs), 30.0)
    for term in terms:
        priors[term.sd_site] = dist.Exponential(np.ones((*outputs, term.width)))
        if term.has_correlation:
            priors[term.cholesky_site] = dist.LKJCholesky(term.width, np.full(outputs, 2.0))
    X = MultilevelRows(FEATURES, FEATURES[:, 1] / 3, tuple(terms), auxiliary or {}, known or {})
    start = {site: np.zeros(prior.shape()) for site, prior in priors.items() if site.endswith(("coef", "intercept"))}
    return MultilevelModel(RESPONSES[family], priors=priors, **stated), Data(X, y, WEIGHT), start


SIGMA = {"sigma": dist.Exponential(1.0)}
CUTPOINTS = dist.TransformedDistribution(dist.Normal(np.zeros(3), 3.0).to_event(1), dist.transforms.OrderedTransform())
ONE_TERM = {
    "gaussian": lambda: posed(
        "gaussian",
        NUMBERS,
        [SLOPES],
        SIGMA | {"coef": dist.StudentT(np.full(3, 3.0))},
        pinned={"coef": np.array([np.nan, 0.5, np.nan])},
    ),
    "bounded": lambda: posed(
        "gaussian", NUMBERS, [SLOPES], {"coef": dist.Uniform(np.full(3, -2.0), 2.0)}, known={"sigma": WEIGHT[::-1]}
    ),
    "ordinal": lambda: posed("ordinal", np.arange(N_ROWS) % 4, [SLOPES], {"cutpoints": CUTPOINTS}),
    "categorical": lambda: posed("categorical", np.arange(N_ROWS) % 3, [SLOPES], outputs=(2,)),
    "inflated": lambda: posed(
        "zero_inflated_poisson",
        np.floor(NUMBERS.clip(0)),
        [SLOPES],
        {"zero_prob_coef": dist.Normal(np.zeros(3), 1.0)},
        auxiliary={"zero_prob": Predictors(FEATURES / 10, None)},
    ),
}


@pytest.mark.parametrize(
    "name", [name if name == "gaussian" else pytest.param(name, marks=pytest.mark.long) for name in ONE_TERM]
)
@in_float64
def test_the_density_is_the_programs_times_the_jacobian(name):
    model, data, start = ONE_TERM[name]()
    posterior = whitened_posterior(model, data, start, np.random.default_rng(0)).objective
    assert isinstance(posterior, Collapsed) == (name in ("gaussian", "bounded"))
    program, free = Objective.of(model, data, "posterior"), np.flatnonzero(posterior.prior.free())

    def unconstrained(position):
        point = posterior.point(position)
        return jnp.concatenate([point.vector, point.effects[0].reshape(*model.outputs, 2, 5).mT.ravel()])

    @jax.jit
    def gap(position):
        moving = np.concatenate([free, len(posterior.prior.free()) + np.arange(10 * np.prod(model.outputs, dtype=int))])
        log_jacobian = jnp.linalg.slogdet(jax.jacfwd(unconstrained)(position)[moving])[1]
        ours = posterior(position[: posterior.n_sampled]) + (position[posterior.n_sampled :] ** 2).sum() / 2
        return ours - program(unconstrained(position)) + log_jacobian

    gaps = [gap(position) for position in np.random.default_rng(1).normal(0, 0.4, (5, posterior.size))]
    assert np.isfinite(gaps).all()
    assert np.ptp(gaps) < 1e-8


@in_float64
def test_crossed_and_nested_gaussian_terms_integrate_to_the_closed_form():
    """Given the spreads the density is normal in all else, auxiliary heads included, so its integral is known."""
    rng = np.random.default_rng(1)
    rows = np.arange(N_ROWS)
    indices = {"a": rows % 3, "b": rng.permutation(rows % 4), "within_a": rows % 12}
    terms = [GroupTerm(name, index, ONES, index.max() + 1) for name, index in indices.items()]
    model, data, start = posed("gaussian", NUMBERS, terms, SIGMA)
    posterior = whitened_posterior(model, padded(data), start, np.random.default_rng(0)).objective
    evaluate, size = evaluator(posterior, posterior.size, posterior.n_leading), posterior.size - 4
    columns = np.hstack([FEATURES, ONES, *(np.eye(term.n_levels)[term.index] for term in terms)])
    residual, gaps = NUMBERS - data.X.offset, []

    def kept(point):
        effects = (np.asarray(own)[:, 0, : term.n_levels] for own, term in zip(point.effects, terms, strict=True))
        sites = to_host(point.sites)
        return sites | {"linear": np.hstack([sites["coef"], sites["intercept"][:, None], *effects])}

    for outer in np.random.default_rng(1).normal(0, 0.5, (3, 4)):
        value, slope = evaluate(np.append(outer, np.zeros(size)))
        hessian = np.array([(evaluate(np.append(outer, axis))[1] - slope)[4:] for axis in np.eye(size)])
        mode, root = -np.linalg.solve(hessian, slope[4:]), np.linalg.inv(np.linalg.cholesky(hessian))
        found = points(
            posterior, np.hstack([np.tile(outer, (size + 1, 1)), mode + np.pad(root, ((1, 0), (0, 0)))]), kept
        )
        sigma, sds = found["sigma"][0], np.array([found[term.sd_site][0, 0] for term in terms])
        variances = np.repeat([2.0, 30, *sds], [3, 1, 3, 4, 12]) ** 2
        covariance = np.linalg.inv(columns.T * WEIGHT @ columns / sigma**2 + np.diag(1 / variances))
        mean, deviations = found["linear"][0], found["linear"][1:] - found["linear"][0]
        np.testing.assert_allclose(mean, covariance @ (columns.T * WEIGHT) @ residual / sigma**2, atol=1e-7)
        np.testing.assert_allclose(deviations.T @ deviations, covariance, atol=1e-7)
        assert np.linalg.cond(hessian) < 10  # which is what makes the sampler quick

        marginal = stats.multivariate_normal(cov=columns * variances @ columns.T + np.diag(sigma**2 / WEIGHT))
        log_likelihood = marginal.logpdf(residual) - (WEIGHT.sum() - N_ROWS) * np.log(sigma)
        log_prior = sum(np.log(own) - own for own in (sigma, *sds))
        gaps.append(value + slope[4:] @ mode / 2 + np.linalg.slogdet(hessian)[1] / 2 + log_likelihood + log_prior)
    assert np.ptp(gaps) < 1e-6


def test_a_bend_has_the_inverse_and_derivatives_that_it_claims():
    bend, x = Bend(np.array(0.5), np.array(2.0), np.array(-0.8)), np.linspace(-20, 20, 41)
    (value, slope, drift), (later, steeper, _) = bend.at(x), bend.at(x + 1e-7)
    np.testing.assert_allclose(bend.inverse(value), x, atol=1e-12)
    np.testing.assert_allclose((later - value) / 1e-7, slope, atol=1e-6)
    np.testing.assert_allclose(np.log(steeper / slope) / 1e-7, drift, atol=1e-6)


def test_a_normal_density_is_whitened_from_draws_that_are_far_from_it():
    rng = np.random.default_rng(0)
    mean, root = rng.normal(size=5), np.diag([1, 2, 0.5, 3, 0.2])
    root[1, 0] = 1.5
    precision, draws = np.linalg.inv(root @ root.T), 100 + 300 * rng.normal(size=(30, 5))
    whitened, moved = Whitened.of(jnp.sum, np.zeros(5), np.eye(3)).learned(draws, (draws - mean) @ precision)
    np.testing.assert_allclose(whitened.position(moved), draws)
    np.testing.assert_allclose(whitened.origin, mean, atol=0.01)
    np.testing.assert_allclose(whitened.basis @ whitened.basis.T, (root @ root.T)[:3, :3], atol=0.001)
    np.testing.assert_allclose(whitened.scale, [3, 0.2], atol=0.001)
