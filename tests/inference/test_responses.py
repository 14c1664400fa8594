"""Each response family's closed forms, against its NumPyro distribution."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from pgm.inference import RESPONSES, Response

CASES = {
    "bernoulli": (1, np.array([0, 1, 1, 0, 1])),
    "categorical": (3, np.array([0, 1, 2, 3, 1])),
    "poisson": (1, np.array([0.0, 1, 2, 7, 300])),
}


def log_density(family, predictor, y):
    """The outputs of several classes are log odds against the first."""
    logits = predictor[0] if len(predictor) == 1 else jax.numpy.pad(predictor, ((1, 0), (0, 0))).T
    return family.distribution(logits, {}).log_prob(y)


def test_every_closed_form_has_a_case():
    assert CASES.keys() == {name for name, family in RESPONSES.items() if family.closed_form}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("library", [np, jax.numpy], ids=["numpy", "jax"])
def test_closed_forms_are_the_derivatives_of_the_distribution(name, library):
    rng = np.random.default_rng(1)
    family, (n_outputs, y) = RESPONSES[name], CASES[name]
    with jax.enable_x64(True):
        at, elsewhere = library.asarray(rng.normal(0, 3, (2, n_outputs, len(y))))

        by_row = jax.jit(lambda predictor: log_density(family, predictor, y))

        def total(predictor):
            return by_row(predictor).sum()

        change = by_row(at) - by_row(elsewhere)
        np.testing.assert_allclose(family.log_prob(at, y) - family.log_prob(elsewhere, y), change, rtol=1e-11)
        np.testing.assert_allclose(family.residual(at, y), jax.jit(jax.grad(total))(at), rtol=1e-11)
        expected, (diagonal, across) = -np.einsum("cndn->ncd", jax.jit(jax.hessian(total))(at)), family.curvature(at, y)
        found = np.zeros_like(expected) if across is None else -np.einsum("cn,dn->ncd", across, across)
        found[:, range(n_outputs), range(n_outputs)] = diagonal.T
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(("name", "auxiliary"), [("poisson", {}), ("gaussian", {"sigma": np.array(0.5)})])
def test_means_and_draws_have_the_moments_of_the_distribution(name, auxiliary):
    rng = np.random.default_rng(1)
    family, predictor = RESPONSES[name], np.array([-1.0, 0.3, 2.5])
    with jax.enable_x64(True):
        law = family.distribution(predictor, auxiliary)
        mean, variance = Response.mean(family, predictor, auxiliary), np.asarray(law.variance)
    np.testing.assert_allclose(family.mean(predictor, auxiliary), mean)
    draws = family.draw(np.tile(predictor, (40_000, 1)), auxiliary, rng)
    np.testing.assert_array_less(abs(draws.mean(0) - mean), 4.5 * np.sqrt(variance / len(draws)))
    squares = (draws - mean) ** 2
    np.testing.assert_array_less(abs(squares.mean(0) - variance), 4.5 * squares.std(0) / len(draws) ** 0.5)


def _zero_inflated(counts, gate):
    return lambda y: np.log((1 - gate) * counts.pmf(y) + gate * (y == 0))


def _of_levels(probs):
    return lambda y: np.log(probs[np.arange(len(y)), y])


AT = np.array([-1.2, 0.0, 0.3, 2.0])
COUNTS, CUTPOINTS = np.array([0.0, 1, 0, 9]), np.array([-0.5, 0.4, 1.5])
CDFS = {"logit": stats.logistic.cdf, "probit": stats.norm.cdf, "cloglog": stats.gumbel_l.cdf}
LOGITS = np.column_stack([np.zeros(4), AT, AT[::-1]])
OVERDISPERSED = stats.nbinom(2.5, 2.5 / (2.5 + np.exp(AT)))
# Family and link, to responses, auxiliary values and SciPy's log density.
DENSITIES = {
    ("gaussian", "identity"): (AT[::-1], {"sigma": 0.7}, stats.norm(AT, 0.7).logpdf),
    ("student_t", "identity"): (AT[::-1], {"sigma": 0.7, "df": 9.0}, stats.t(9, AT, 0.7).logpdf),
    ("lognormal", "identity"): (COUNTS + 0.5, {"sigma": 0.4}, stats.lognorm(0.4, 0, np.exp(AT)).logpdf),
    ("gamma", "log"): (COUNTS + 0.5, {"shape": 3.0}, stats.gamma(3, 0, np.exp(AT) / 3).logpdf),
    ("poisson", "log"): (COUNTS, {}, stats.poisson(np.exp(AT)).logpmf),
    ("negative_binomial", "log"): (COUNTS, {"shape": 2.5}, OVERDISPERSED.logpmf),
    ("zero_inflated_poisson", "log"): (COUNTS, {"zero_prob": 0.3}, _zero_inflated(stats.poisson(np.exp(AT)), 0.3)),
    ("zero_inflated_negative_binomial", "log"): (
        COUNTS,
        {"zero_prob": 0.3, "shape": 2.5},
        _zero_inflated(OVERDISPERSED, 0.3),
    ),
    ("categorical", "logit"): (np.array([0, 1, 2, 1]), {}, _of_levels(special.softmax(LOGITS, 1))),
}
for link, cdf in CDFS.items():
    DENSITIES["bernoulli", link] = (np.array([1, 0, 1, 0]), {}, stats.bernoulli(cdf(AT)).logpmf)
    DENSITIES["binomial", link] = (COUNTS, {"trials": 9.0}, stats.binom(9, cdf(AT)).logpmf)
    DENSITIES["beta", link] = ((COUNTS + 0.5) / 10, {"precision": 6.0}, stats.beta(6 * cdf(AT), 6 - 6 * cdf(AT)).logpdf)
    if link != "cloglog":
        shares = np.diff(cdf(CUTPOINTS - AT[:, None]), prepend=0, append=1)
        DENSITIES["ordinal", link] = (np.array([3, 2, 1, 0]), {"cutpoints": CUTPOINTS}, _of_levels(shares))


def case(name, link):
    y, auxiliary, expected = DENSITIES[name, link]
    predictor = LOGITS.T[1:] if name == "categorical" else AT[None]
    return RESPONSES[name].with_link(link), predictor, y, jax.tree.map(np.asarray, auxiliary), expected(y)


def test_every_family_and_link_has_a_case():
    assert DENSITIES.keys() == {(name, link) for name, own in RESPONSES.items() for link in (own.link, *own.links)}


@pytest.mark.parametrize(("name", "link"), DENSITIES)
def test_the_distribution_and_its_quick_density_are_scipys(name, link):
    family, predictor, y, auxiliary, expected = case(name, link)
    np.testing.assert_allclose(family.log_density(predictor, y, auxiliary), expected, rtol=1e-10)

    def both(at, auxiliary):
        quick, slope = jax.jvp(lambda at: family.log_density(at, y, auxiliary), (at,), (at * 0 + 1,))
        return family.distribution(family.location(at), auxiliary).log_prob(y), quick, slope

    with jax.enable_x64(True):
        stated, quick, slope = jax.jit(both)(predictor, auxiliary)
    np.testing.assert_allclose(quick, expected, rtol=1e-10)
    np.testing.assert_allclose(stated, expected, rtol=2e-6)  # JAX's betaln is good to about that
    up, down = (family.log_density(predictor + step, y, auxiliary) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(("name", "link"), DENSITIES)
def test_draws_follow_the_density_and_average_to_the_mean(name, link):
    family, predictor, y, auxiliary, expected = case(name, link)
    rng, n = np.random.default_rng(0), 40_000
    draws = family.draw(family.location(np.tile(predictor, (n, 1, 1))), auxiliary, rng)
    mean = family.mean(family.location(predictor), auxiliary)
    values = draws[..., None] == np.arange(mean.shape[-1]) if mean.ndim == 2 else draws
    np.testing.assert_array_less(abs(values.mean(0) - mean), 4.5 * values.std(0) / n**0.5 + 5 / n)
    if draws.dtype.kind == "i":
        share = np.exp(expected)
        np.testing.assert_array_less(abs((draws == y).mean(0) - share), 4.5 * np.sqrt(share / n) + 5 / n)
    else:
        law = DENSITIES[name, link][2].__self__
        assert stats.kstest(law.cdf(draws)[:, :3].ravel(), "uniform").pvalue > 1e-5


@pytest.mark.parametrize(
    ("name", "auxiliary", "limit"),
    [("negative_binomial", {"shape": 1e13}, "poisson"), ("student_t", {"sigma": 1.0, "df": 1e13}, "gaussian")],
)
def test_a_huge_shape_gives_the_limiting_density(name, auxiliary, limit):
    found, expected = (RESPONSES[own].log_density(AT[None], COUNTS, auxiliary) for own in (name, limit))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_levels_far_in_a_tail_keep_their_probability(link):
    family, law = RESPONSES["ordinal"].with_link(link), {"logit": stats.logistic, "probit": stats.norm}[link]
    expected = -np.diff(law.sf(CUTPOINTS + 30), append=0)
    found = family.log_density(np.full((1, 3), -30.0), np.array([1, 2, 3]), {"cutpoints": CUTPOINTS})
    np.testing.assert_allclose(found, np.log(expected), rtol=1e-10)
    np.testing.assert_allclose(family.mean(np.array(-30.0), {"cutpoints": CUTPOINTS})[1:], expected, rtol=1e-9)
