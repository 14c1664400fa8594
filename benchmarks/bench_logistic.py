import numpy as np
import sklearn.linear_model
from scipy.special import expit

import pgm

from .harness import Row, assert_same_posterior, benchmark, per_thousand_effective, timed

PRIOR_SCALE = 2.5


def correlated(n_rows, width):
    """Columns with correlation 0.9 ** distance, and labels from a logistic model."""
    rng = np.random.default_rng(0)
    correlation = 0.9 ** np.abs(np.subtract.outer(np.arange(width), np.arange(width)))
    X = rng.normal(size=(n_rows, width)) @ np.linalg.cholesky(correlation).T
    return X, (rng.random(n_rows) < expit(0.3 + X @ rng.normal(0, 0.3, width))).astype(int)


@benchmark
def logistic_mle():
    X, y = correlated(500_000, 50)
    model = pgm.LogisticRegression(method="mle")
    peer = sklearn.linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6)
    ours, theirs = timed(lambda: model.fit(X, y)), timed(lambda: peer.fit(X, y))
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-5)
    name = "Logistic MLE, 500,000 x 50 correlated"
    return [Row(name, "scikit-learn `newton-cholesky`", theirs.warm, ours, 2)]


def our_posterior(X, y, repeats):
    import jax
    import numpyro.distributions as dist

    jax.numpy.zeros(1).block_until_ready()  # neither side is charged for starting the back-end
    priors = dict.fromkeys(("intercept", "coef"), dist.Normal(0, PRIOR_SCALE))
    model = pgm.LogisticRegression(method="mcmc", priors=priors, random_state=0)
    timing = timed(lambda: model.fit(X, y), repeats)
    return per_thousand_effective(timing, np.dstack([model.draws_["intercept"], model.draws_["coef"]]))


@benchmark
def logistic_posterior():
    X, y = correlated(5000, 25)
    ours = our_posterior(X, y, 5)
    import nutpie
    import pymc

    with pymc.Model() as model:
        weights = pymc.Normal("weights", 0, PRIOR_SCALE, shape=26)
        pymc.Bernoulli("y", logit_p=np.column_stack([np.ones(len(X)), X]) @ weights, observed=y)
    compiled = nutpie.compile_pymc_model(model, backend="numba")
    timing = timed(
        lambda: nutpie.sample(compiled, chains=4, seed=0, low_rank_modified_mass_matrix=True, progress_bar=False), 3
    )
    theirs = per_thousand_effective(timing, timing.value.posterior["weights"].to_numpy())
    assert_same_posterior(ours.value, theirs.value)
    name = "Logistic posterior, 5,000 x 25 correlated, 1,000 effective draws"
    return [Row(name, "nutpie, low-rank adaptation", theirs.warm, ours, 8)]


def against_numpyro(dense_mass):
    import jax
    import numpyro
    import numpyro.distributions as dist

    numpyro.set_host_device_count(4)  # parallel chains are NumPyro's fastest setting
    X, y = correlated(5000, 25)
    ours = our_posterior(X, y, 0)
    numpyro.enable_x64()

    def program():
        weights = numpyro.sample("weights", dist.Normal(0, PRIOR_SCALE).expand([26]))
        numpyro.sample("y", dist.Bernoulli(logits=weights[0] + X @ weights[1:]), obs=y)

    def sample():
        kernel = numpyro.infer.NUTS(program, dense_mass=dense_mass)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
        mcmc.run(jax.random.key(0))
        return np.asarray(mcmc.get_samples(group_by_chain=True)["weights"])

    timing = timed(sample, 0)
    theirs = per_thousand_effective(timing, timing.value)
    assert_same_posterior(ours.value, theirs.value)
    name, peer = (
        "Logistic posterior, the same, compilation included",
        "dense mass" if dense_mass else "default settings",
    )
    return [Row(name, f"NumPyro NUTS, {peer}", theirs.first, ours, 10)]


@benchmark
def logistic_posterior_cold():
    return against_numpyro(dense_mass=False)


@benchmark
def logistic_posterior_cold_tuned_peer():
    return against_numpyro(dense_mass=True)
