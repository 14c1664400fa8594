"""Regression with group terms: its posterior beside Bambi's and NumPyro's, and its likelihood fit beside R's."""

import importlib
import subprocess
import sys

import numpy as np
import pandas as pd

import pgm

from .harness import (
    DATA,
    Figures,
    Row,
    assert_same_posterior,
    benchmark,
    megabytes,
    per_thousand_effective,
    reading,
    timed,
)
from .r import in_r, lacks_r

COLUMNS = [f"x{j}" for j in range(5)]
POPULATION = f"y ~ {' + '.join(COLUMNS)}"


def grouped(family, n_rows=10_000, n_groups=250):
    rng = np.random.default_rng(0)
    X, g = rng.normal(size=(n_rows, 5)), rng.integers(n_groups, size=n_rows)
    effects = rng.normal(0, [1, 0.5], (n_groups, 2))
    predictor = 0.5 + X @ rng.normal(0, 0.5, 5) + effects[g, 0] + effects[g, 1] * X[:, 0]
    y = rng.normal(predictor) if family == "gaussian" else (rng.logistic(predictor) > 0).astype(int)
    return pd.DataFrame(X, columns=COLUMNS).assign(g=g, y=y)


def our_posterior(frame, family, repeats):
    """Every side has Normal(0, 2.5) on the population terms, and Exponential(1) on the standard deviations."""
    import jax
    import numpyro.distributions as dist

    jax.numpy.zeros(1).block_until_ready()  # neither side is charged for starting the back-end
    priors = dict.fromkeys(("intercept", "coef"), dist.Normal(0, 2.5))
    priors |= dict.fromkeys(["sd(1|g)", "sd(x0|g)", *["sigma"] * (family == "gaussian")], dist.Exponential(1))
    model = pgm.Regression(f"{POPULATION} + (x0 || g)", family=family, method="mcmc", priors=priors, random_state=0)
    timing = timed(lambda: model.fit(frame), repeats)
    sites = ["intercept", "coef", *(site for site in model.draws_ if site.startswith("sd_")), "sigma"]
    return per_thousand_effective(timing, np.dstack([model.draws_[site] for site in sites if site in model.draws_]))


def against_bambi(family, is_centered, target):
    ours = our_posterior(frame := grouped(family), family, 3)
    import bambi
    import nutpie

    spread = bambi.Prior("Exponential", lam=1)
    priors = dict.fromkeys(("Intercept", "common"), bambi.Prior("Normal", mu=0, sigma=2.5))
    priors |= {"group_specific": bambi.Prior("Normal", mu=0, sigma=spread)} | (
        {"sigma": spread} if family == "gaussian" else {}
    )
    settings = {"family": family, "priors": priors, "noncentered": not is_centered, "center_predictors": False}
    model = bambi.Model(f"{POPULATION} + (x0 | g)", frame.astype({"g": "category"}), **settings)
    model.build()
    compiled = nutpie.compile_pymc_model(model.backend.model, backend="numba")
    timing = timed(lambda: nutpie.sample(compiled, chains=4, seed=0, progress_bar=False).posterior, 0)
    names = ["Intercept", *COLUMNS, "1|g_sigma", "x0|g_sigma", "sigma"]
    theirs = per_thousand_effective(timing, np.dstack([timing.value[name] for name in names if name in timing.value]))
    assert_same_posterior(ours.value, theirs.value)
    name = f"Multilevel posterior, {family.title()}, 10,000 rows in 250 groups, 1,000 effective draws"
    return [Row(name, "Bambi with nutpie" + ", centred" * is_centered, theirs.warm, ours, target)]


@benchmark
def multilevel_gaussian():
    return against_bambi("gaussian", True, 100)


@benchmark
def multilevel_bernoulli():
    return against_bambi("bernoulli", True, 10)


@benchmark
def multilevel_cold():
    import jax
    import numpyro
    import numpyro.distributions as dist

    numpyro.set_host_device_count(4)  # parallel chains are NumPyro's fastest setting
    ours = our_posterior(frame := grouped("gaussian"), "gaussian", 0)
    numpyro.enable_x64()
    X, g = frame[COLUMNS].to_numpy(), frame.g.to_numpy()

    def program():
        """Each effect is centred on its population term, which mixes far better than one around 0."""
        weights = numpyro.sample("weights", dist.Normal(0, 2.5).expand([6]))
        sd = numpyro.sample("sd", dist.Exponential(1).expand([3]))
        effects = numpyro.sample("effects", dist.Normal(weights[:2, None], sd[:2, None]).expand([2, 250]))
        predictor = X[:, 1:] @ weights[2:] + effects[0, g] + effects[1, g] * X[:, 0]
        numpyro.sample("y", dist.Normal(predictor, sd[2]), obs=frame.y.to_numpy())

    def sample():
        kernel = numpyro.infer.NUTS(program)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
        mcmc.run(jax.random.key(0))
        return np.dstack([mcmc.get_samples(group_by_chain=True)[site] for site in ("weights", "sd")])

    timing = timed(sample, 0)
    theirs = per_thousand_effective(timing, timing.value)
    assert_same_posterior(ours.value, theirs.value)
    return [
        Row(
            "Multilevel posterior, Gaussian, the same, compilation included",
            "NumPyro NUTS, centred",
            theirs.first,
            ours,
            3,
        )
    ]


def against_r(name, formula, family, calls):
    frame, model = (
        pd.read_csv(DATA / "reference" / f"{name}.csv.gz"),
        pgm.Regression(formula, family=family, method="mle"),
    )
    ours = timed(lambda: model.fit(frame), 3)
    for peer, package, call, target in calls:
        script = f"""suppressMessages(library({package}))
        seconds <- system.time(fit <- {call.format(formula)})[["elapsed"]]
        found <- data.frame(seconds, height = as.numeric(logLik(fit)))"""
        seconds, height = in_r(script, frame).iloc[0]
        assert -0.001 < model.log_likelihood_ - height < 0.05, (model.log_likelihood_, height)
        yield Row(f"Multilevel MLE, {name}", peer, seconds, ours, target)


@reading("reference")
def multilevel_mle():
    if lacks_r("multilevel_mle"):
        return
    lmer = "lmer({}, rows, REML = FALSE, control = lmerControl(calc.derivs = FALSE))"
    formula = "y ~ service + (1 | s) + (1 | d) + (1 | dept)"
    yield from against_r("insteval", formula, "gaussian", [("lme4, `calc.derivs=FALSE`", "lme4", lmer, 3)])
    calls = [
        ("glmmTMB", "glmmTMB", "glmmTMB({}, rows, binomial)", 3),
        ("lme4 `glmer`", "lme4", "glmer({}, rows, binomial)", None),
    ]
    yield from against_r("verbagg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "bernoulli", calls)


def alone(name, timing):
    return Figures("graph", {"Workload": name, "Seconds": f"{timing.first:.3g}", "Peak MB": megabytes(timing.memory)})


@reading("reference")
def sleepstudy():
    importlib.import_module("pgm.models")  # which leaves the bytecode that an installed package has
    code = """import sys, pandas, pgm
model = pgm.Regression("Reaction ~ Days + (Days | Subject)", method="mcmc", random_state=0)
assert model.fit(pandas.read_csv(sys.argv[1])).converged_"""
    timing = timed(
        lambda: subprocess.run([sys.executable, "-c", code, DATA / "reference" / "sleepstudy.csv"], check=True), 0
    )
    return [alone("The posterior of sleepstudy from a cold start, imports included", timing._replace(memory=np.nan))]


@benchmark
def many_groups():
    model = pgm.Regression(f"{POPULATION} + (x0 || g)", method="mle")
    for n_rows in (100_000, 1_000_000):
        frame = grouped("gaussian", n_rows, n_rows // 10)
        timing = timed(lambda frame=frame: model.fit(frame), 0)
        np.testing.assert_allclose(model.variance_components().estimate, [1, 0.5, 1], 0.03)
        yield alone(f"Multilevel MLE, {n_rows:,} rows in {n_rows // 10:,} groups", timing)
