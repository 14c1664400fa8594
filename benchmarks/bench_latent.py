"""Mixtures and hidden Markov models. Both sides of an EM row take the same start and the same iterations."""

import logging
import warnings

import numpy as np
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning

import pgm

from .harness import Row, assert_same_posterior, benchmark, per_thousand_effective, timed


def sticky(size, stay):
    return np.full((size, size), (1 - stay) / size) + stay * np.eye(size)


def markov_rows(rng, n_steps, means, stay):
    """Rows of unit variance from a chain whose transitions are ``sticky``."""
    jumps = rng.random(n_steps) > stay
    return rng.normal(means[rng.integers(len(means), size=n_steps + 1)[jumps.cumsum()]])


def ascending(means):
    return means[means[:, 0].argsort()]


def mixture_em_problem(n_rows):
    rng = np.random.default_rng(0)
    means, roots = ascending(rng.normal(0, 1.5, (8, 10))), np.eye(10) + rng.normal(0, 0.2, (8, 10, 10))
    labels = rng.integers(8, size=n_rows)
    X = means[labels] + np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(len(labels), 10)))
    init = {"weights": np.full(8, 1 / 8), "mean": means + rng.normal(0, 0.5, means.shape), "covariance": np.eye(10)}
    return pgm.GaussianMixture(8, method=pgm.MLE(max_iter=20, tol=0, init=init)), X, init


@benchmark
def mixture_em():
    warnings.simplefilter("ignore", ConvergenceWarning)
    model, X, init = mixture_em_problem(200_000)
    peer = sklearn.mixture.GaussianMixture(
        8,
        max_iter=20,
        tol=0,
        reg_covar=0,
        init_params="random_from_data",
        weights_init=init["weights"],
        means_init=init["mean"],
        precisions_init=np.tile(np.eye(10), (8, 1, 1)),
    )
    ours, theirs = timed(lambda: model.fit(X), 3), timed(lambda: peer.fit(X), 1)
    np.testing.assert_allclose(model.covariances_, peer.covariances_[peer.means_[:, 0].argsort()], atol=1e-9)
    name = "Mixture EM, 200,000 x 10, 8 full components, 20 iterations"
    return [Row(name, "scikit-learn", theirs.warm, ours, 10)]


def hmm_em_problem(n_steps):
    rng = np.random.default_rng(0)
    means = ascending(rng.normal(0, 2, (5, 3)))
    X = markov_rows(rng, n_steps, means, 0.9)
    init = {"initial": np.full(5, 0.2), "transition": sticky(5, 0.5), "mean": means + rng.normal(0, 0.5, means.shape)}
    return pgm.HiddenMarkovModel(5, method=pgm.MLE(max_iter=10, tol=0, init=init | {"scale": 1.0})), X, init


@benchmark
def hmm_em():
    from hmmlearn.hmm import GaussianHMM

    warnings.simplefilter("ignore", ConvergenceWarning)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    model, X, init = hmm_em_problem(200_000)

    def peer_fit(lengths):
        peer = GaussianHMM(5, n_iter=10, tol=-np.inf, init_params="", covars_prior=0, implementation="scaling")
        peer.startprob_, peer.transmat_, peer.means_ = (value.copy() for value in init.values())
        peer.covars_ = np.ones((5, 3))
        return peer.fit(X, lengths)

    rows = []
    for called, lengths in (("one sequence", None), ("200 sequences", [1000] * 200)):
        ours, theirs = timed(lambda n=lengths: model.fit(X, lengths=n), 3), timed(lambda n=lengths: peer_fit(n), 3)
        np.testing.assert_allclose(model.means_, ascending(theirs.value.means_), atol=1e-8)
        name = f"HMM EM, 200,000 steps x 3, 5 states, 10 iterations, {called}"
        rows.append(Row(name, "hmmlearn `scaling`", theirs.warm, ours, 3))
    return rows


def against_nuts(name, model, X, likelihood):
    """Both sides compile and sample. The peer has our priors, and is spared label switching by a good start."""
    import jax
    import numpyro
    import numpyro.distributions as dist

    numpyro.set_host_device_count(4)  # parallel chains are NumPyro's fastest setting
    jax.numpy.zeros(1).block_until_ready()  # neither side is charged for starting the back-end

    def columns(draws):
        return np.dstack([np.reshape(draws[site], (4, 1000, -1)) for site in model.draws_])

    ours = timed(lambda: model.fit(X), 0)._replace(value=columns(model.draws_))
    priors, start = model.priors_, model.params_
    numpyro.enable_x64()

    def program():
        sites = {site: numpyro.sample(site, prior) for site, prior in priors.items() if site not in ("scale", "mean")}
        half, mean = priors["scale"].count / 2, priors["mean"]
        scale = numpyro.deterministic(
            "scale", numpyro.sample("variance", dist.InverseGamma(half, half * priors["scale"].scale ** 2)) ** 0.5
        )
        cells = dist.Normal(numpyro.sample("mean", dist.Normal(mean.loc, scale / mean.count**0.5)), scale)
        numpyro.factor("x", likelihood(sites, cells.log_prob(X[:, None]).sum(-1)))

    def sample():
        begin = numpyro.infer.init_to_value(values=start | {"variance": start["scale"] ** 2})
        kernel = numpyro.infer.NUTS(program, init_strategy=begin)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, num_chains=4, progress_bar=False)
        mcmc.run(jax.random.key(0))
        return columns(mcmc.get_samples(group_by_chain=True))

    theirs = timed(sample, 0)
    assert_same_posterior(ours.value, theirs.value)
    for called, kind, target in (
        (f"{name}, 1,000 effective draws, compilation included", "ess_bulk", 4),
        (f"{name.split(',')[0]}, the same, by tail ESS", "ess_tail", None),
    ):
        own, peer = (per_thousand_effective(timing, timing.value, kind) for timing in (ours, theirs))
        yield Row(called, "NumPyro NUTS", peer.first, own, target)


def mixture_posterior_problem(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(np.array([[-3.0, 0], [0, 3], [3, 0]])[rng.choice(3, n_rows, p=[0.3, 0.3, 0.4])])
    return pgm.GaussianMixture(3, covariance_type="diag", method="mcmc", random_state=0), X


def hmm_posterior_problem(n_steps):
    X = markov_rows(np.random.default_rng(0), n_steps, np.array([[-3.0], [0], [3]]), 0.85)
    return pgm.HiddenMarkovModel(3, method="mcmc", random_state=0), X


@benchmark
def mixture_posterior():
    import jax

    def likelihood(sites, log_density):
        return jax.nn.logsumexp(jax.numpy.log(sites["weights"]) + log_density, 1).sum()

    return against_nuts("Mixture posterior, 2,000 x 2, 3 components", *mixture_posterior_problem(2000), likelihood)


@benchmark
def hmm_posterior():
    import jax
    import jax.numpy as jnp

    def likelihood(sites, log_density):
        """The scaled forward recursion, which is the faster one."""

        def step(predicted, density):
            joint = predicted * density
            return (joint[:, None] * sites["transition"]).sum(0) / joint.sum(), joint.sum()

        return jnp.log(jax.lax.scan(step, sites["initial"], jnp.exp(log_density))[1]).sum()

    return against_nuts("HMM posterior, 1,000 steps, 3 states", *hmm_posterior_problem(1000), likelihood)
