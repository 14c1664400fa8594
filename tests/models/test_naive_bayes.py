"""Naive Bayes against peers, closed forms and its own program."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats as st
import sklearn.naive_bayes as peer
from hypothesis import given
from hypothesis import strategies as some
from scipy import sparse, special
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.metrics import log_loss

import pgm
from tests.contract.cases import mixed_table
from tests.support import assert_moments, assert_same_posterior, log_joint, penguins

FAMILIES = {"mass": "gamma", "visits": "poisson", "size": "lognormal", "a": "multinomial", "b": "multinomial"}


def every_family(n_rows=45):
    X, y = mixed_table(n_rows)
    i = np.arange(n_rows)
    return X.assign(size=X["mass"].to_numpy()[::-1] * 3, a=i % 4, b=i % 5), y


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.parametrize("weighted", [False, True])
def test_gaussian_mle_equals_scikit_learn(load, weighted):
    X, y = load(return_X_y=True)
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y)) if weighted else None
    ours, theirs = (pgm.GaussianNB(method="mle").fit(X, y, weight), peer.GaussianNB(var_smoothing=0).fit(X, y, weight))
    for name in ("theta_", "var_", "class_prior_", "class_count_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(
        ours.score_samples(X), special.logsumexp(theirs.predict_joint_log_proba(X), 1), rtol=1e-9
    )


@pytest.mark.parametrize("n_classes", [3, 40])
def test_many_blocks_with_gaps_and_an_offset_give_the_moments_of_pandas(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=30_000)
    noise = pd.DataFrame(rng.normal(size=(len(y), 10)).round(3) * 1024).round() / 1024
    noise.iloc[20_000::7, 3] = np.nan
    model = pgm.GaussianNB(method="mle", ddof=1).fit(noise + 1e9 * y[:, None], y)
    np.testing.assert_allclose(model.var_, noise.groupby(y).var(), rtol=1e-6)
    np.testing.assert_allclose(model.theta_ - 1e9 * np.arange(n_classes)[:, None], noise.groupby(y).mean(), atol=3e-5)


@pytest.mark.parametrize(
    ("family", "kind", "prepare"),
    [
        ("multinomial", peer.MultinomialNB, sparse.csr_array),
        ("multinomial", peer.MultinomialNB, np.asarray),
        ("bernoulli", peer.BernoulliNB, lambda X: X > 7),
        ("categorical", peer.CategoricalNB, lambda X: X[:, 18:22] // 6),
    ],
)
def test_one_pseudo_count_a_cell_equals_laplace_smoothing(family, kind, prepare):
    X, y = load_digits(return_X_y=True)
    X, prior = prepare(X), np.full(10, 0.1)
    ours = pgm.NaiveBayes(families=family, priors=prior).fit(X, y)
    np.testing.assert_allclose(
        ours.predict_log_proba(X), kind(class_prior=prior).fit(X, y).predict_log_proba(X), atol=1e-9
    )


def test_mle_and_density_of_each_family_equal_scipy():
    X, y = every_family()
    model = pgm.NaiveBayes(families=FAMILIES, method="mle").fit(X, y)
    joint = []
    for label in model.classes_:
        own = X[y == label]
        shares = own[["a", "b"]].sum() / own[["a", "b"]].to_numpy().sum()
        with np.errstate(divide="ignore"):
            cells = [
                st.norm(*st.norm.fit(own["length"].dropna())).logpdf(X["length"]),
                st.gamma(*st.gamma.fit(own["mass"], floc=0)).logpdf(X["mass"]),
                st.lognorm(*st.lognorm.fit(own["size"], floc=0)).logpdf(X["size"]),
                st.poisson(own["visits"].mean()).logpmf(X["visits"]),
                st.bernoulli(own["tagged"].mean()).logpmf(X["tagged"].astype(int)),
                np.log(X["colour"].map(own["colour"].value_counts(normalize=True))),
                st.binom(X["a"] + X["b"], shares["a"]).logpmf(X["a"]),
            ]
        joint.append(np.log(len(own) / len(X)) + np.nansum(cells, 0))
    np.testing.assert_allclose(model.predict_proba(X), special.softmax(joint, 0).T, atol=1e-8)
    np.testing.assert_allclose(model.score_samples(X), special.logsumexp(joint, 0), rtol=1e-8)


@pytest.mark.long
@pytest.mark.parametrize("method", [pgm.MLE, pgm.MAP])
def test_the_closed_form_is_where_the_generic_solver_arrives_from_elsewhere(method):
    X, y = every_family()
    weight = 1 + np.arange(len(y)) % 4
    fast = pgm.NaiveBayes(families=FAMILIES, method=method()).fit(X, y, weight)
    init = {site: np.roll(value, 1, 0) for site, value in fast.params_.items()}
    generic = pgm.NaiveBayes(families=FAMILIES, method=method(solver="generic", init=init)).fit(X, y, weight)
    assert (fast.diagnostics_["solver"], generic.diagnostics_["solver"]) == ("closed-form", "lbfgs")
    assert generic.n_iter_ > 3
    for site, value in fast.params_.items():
        np.testing.assert_allclose(generic.params_[site], value, rtol=1e-6, err_msg=site)


@pytest.mark.long
def test_exact_draws_of_every_family_match_nuts():
    X, y = every_family()
    exact, nuts = (
        pgm.NaiveBayes(families=FAMILIES, method=pgm.MCMC(solver=solver, num_warmup=400), random_state=0).fit(X, y)
        for solver in ("auto", "generic")
    )
    assert (exact.diagnostics_["solver"], nuts.diagnostics_["solver"]) == ("exact", "nuts")
    for site, draws in exact.draws_.items():
        assert_same_posterior(draws, nuts.draws_[site])


def test_the_log_joint_less_the_textbook_conjugate_posterior_is_constant():
    x, y = np.array([1.0, 2.5, 4.0, 7.0, 9.0]), np.array([0, 0, 0, 1, 1])
    model = pgm.GaussianNB(beliefs=[pgm.Between(0, 0, 6, strength=4)], method="mcmc", random_state=0).fit(x[:, None], y)
    prior_scale = 3 / st.t.ppf(0.95, 4) / np.sqrt(1.25)
    n, mean = np.array([3, 2]), np.array([2.5, 8.0])
    loc, squares = (
        (4 * 3 + n * mean) / (4 + n),
        4 * prior_scale**2 + np.array([4.5, 2]) + 4 * n / (4 + n) * (mean - 3) ** 2,
    )
    variance = st.invgamma((4 + n) / 2, scale=squares / 2)
    gaps = []
    for i in range(4):
        draw = {site: value[0, i] for site, value in model.draws_.items()}
        m, s = draw["mean"][:, 0], draw["scale"][:, 0]
        claimed = (variance.logpdf(s**2) + np.log(2 * s) + st.norm(loc, s / np.sqrt(4 + n)).logpdf(m)).sum()
        gaps.append(
            log_joint(model.program(x[:, None], y), draw) - claimed - st.beta(4, 3).logpdf(draw["class_prob"][0])
        )
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-9)
    assert_moments(model.draws_["mean"], loc, np.sqrt(variance.mean() / (4 + n)))
    predictive = st.t(4 + n, loc, np.sqrt(squares / (4 + n) * (1 + 1 / (4 + n)))).pdf(5.0) * [4 / 7, 3 / 7]
    np.testing.assert_allclose(model.predict_proba([[5.0]])[0], predictive / predictive.sum(), rtol=1e-10)


def test_the_closed_form_predictive_is_the_mean_density_over_the_draws():
    X, y = every_family()
    model = pgm.NaiveBayes(families=FAMILIES, method="mcmc", random_state=0).fit(X, y)
    new = X.iloc[[1, 4, 5]]
    density = sum(
        np.exp(model._fitted.model.pointwise(model._fitted, model._read(new, [k] * 3), model._fitted.result.flat()))
        for k in model.classes_
    )
    error = density.std(0) / np.sqrt(len(density))
    np.testing.assert_array_less(np.abs(np.exp(model.score_samples(new)) - density.mean(0)), 4.5 * error)


@pytest.mark.parametrize("fixed", [{"scale": 1.5}, {"mean": [[10], [11], [12]]}])
@pytest.mark.parametrize("method", [pgm.MLE, pgm.MAP])
def test_a_fixed_site_keeps_the_closed_form(fixed, method):
    X, y = mixed_table()
    fast, generic = (
        pgm.GaussianNB(fixed=fixed, method=method(solver=s)).fit(X[["length"]], y) for s in ("auto", "generic")
    )
    assert fast.diagnostics_["solver"] == "closed-form"
    for site in ("mean", "scale"):
        np.testing.assert_allclose(fast.params_[site], generic.params_[site], rtol=1e-7)
        assert (fast.params_[site] == fixed.get(site, fast.params_[site])).all()


def test_a_normal_prior_on_the_mean_with_known_scale_gives_the_textbook_posterior():
    model = pgm.GaussianNB(priors={"mean": dist.Normal(0, 2)}, fixed={"scale": 1}, method="mcmc", random_state=0)
    model.fit([[1.0], [3.0], [8.0]], [0, 0, 1])
    assert model.diagnostics_["solver"] == "exact"
    assert_moments(model.draws_["mean"], [4 / 2.25, 8 / 1.25], [2.25**-0.5, 1.25**-0.5])


def test_a_prior_without_a_conjugate_update_goes_to_nuts_and_matches_quadrature():
    x, y = np.array([[2], [4], [3], [9], [7]]), np.array([0, 0, 0, 1, 1])
    model = pgm.NaiveBayes(
        families="poisson", priors={"poisson_rate": dist.LogNormal(1, 0.3)}, method="mcmc", random_state=0
    ).fit(x, y)
    assert model.diagnostics_["solver"] == "nuts"
    grid = np.linspace(0.01, 20, 4000)
    posterior = special.softmax(
        [st.lognorm(0.3, scale=np.e).logpdf(grid) + st.poisson(grid).logpmf(x[y == k]).sum(0) for k in (0, 1)], 1
    )
    assert_moments(
        model.draws_["poisson_rate"], posterior @ grid, np.sqrt(posterior @ grid**2 - (posterior @ grid) ** 2)
    )
    joint = posterior @ st.poisson(grid).pmf(6) * [4, 3]
    np.testing.assert_allclose(model.predict_proba([[6]])[0], joint / joint.sum(), atol=0.015)


def test_an_unlabelled_row_is_summed_over_the_classes():
    x, y = np.array([[0.0], [1], [4], [6], [2.2], [7]]), [0, 0, 1, 1, None, None]
    model = pgm.GaussianNB(method="mle").fit(x, y)

    def loss(p):
        joint = st.norm(p[:2], np.exp(p[2:4])).logpdf(x) + special.log_softmax([0, p[4]])
        return -joint[:2, 0].sum() - joint[2:4, 1].sum() - special.logsumexp(joint[4:], 1).sum()

    np.testing.assert_allclose(model.theta_[:, 0], minimize(loss, [1, 5, 0, 0, 0], tol=1e-10).x[:2], atol=1e-5)


@pytest.mark.long
def test_unlabelled_rows_tie_the_columns_together_in_the_predictive():
    X, y = mixed_table(30)
    X, y = X[["length", "colour"]], np.where(np.arange(30) < 21, y, None)
    model = pgm.NaiveBayes(method=pgm.SVI(num_samples=200), random_state=0).fit(X, y)
    draws, row = (
        {site: value[0] for site, value in model.draws_.items()},
        pd.DataFrame({"length": [11.0], "colour": ["red"]}),
    )
    joint = (
        draws["class_prob"] * st.norm(draws["mean"], draws["scale"]).pdf(11)[..., 0] * draws["probs_colour"][..., 2]
    ).mean(0)
    np.testing.assert_allclose(model.predict_proba(row)[0], joint / joint.sum(), rtol=1e-9)
    np.testing.assert_allclose(model.explain(row, given="cat").sum(axis=1), np.log(joint[2] / joint[0]), rtol=1e-9)


def test_gaps_in_a_count_vector_are_marginalised():
    X, y = np.array([[6, 2, 2], [1, 3, np.nan], [1, 1, 8], [np.nan] * 3]), [0, 0, 1, 1]
    model = pgm.NaiveBayes(families="multinomial", method="mle").fit(X, y)
    # Only complete rows say how likely the last column is; the other two split as 7 to 5.
    np.testing.assert_allclose(model.params_["multinomial_probs"][0], [0.8 * 7 / 12, 0.8 * 5 / 12, 0.2], rtol=1e-6)
    expected = np.log(st.binom(3, [7 / 12, 0.5]).pmf(2).mean())
    for form in (np.asarray, sparse.csr_array):
        np.testing.assert_allclose(model.score_samples(form(np.array([[2, 1, np.nan]]))), expected, rtol=1e-6)


def test_a_sparse_matrix_too_large_to_be_dense_is_fitted_predicted_and_sampled():
    rng = np.random.default_rng(0)
    y = np.arange(100_000) % 2
    columns = rng.integers(50, size=(len(y), 5)) * 1000 + 500 * y[:, None]
    X = sparse.coo_array((np.ones(columns.size), (np.arange(len(y)).repeat(5), columns.ravel())), (len(y), 100_000))
    model = pgm.NaiveBayes(families="multinomial").fit(X, y)  # 80 GB if dense
    assert model.score(X, y) == 1
    sampled, _ = model.sample(20, random_state=0)
    assert sparse.issparse(sampled) and sampled.shape == (20, 100_000)


def test_penguins_fit_as_they_are():
    X, y = penguins()
    numbers = X.select_dtypes("number").fillna(X.mean(numeric_only=True))
    to_match = peer.GaussianNB().fit(numbers[::3], y[::3]).score(numbers[1::3], y[1::3])
    for method in ("map", "mle", "mcmc"):
        assert pgm.NaiveBayes(method=method, random_state=0).fit(X[::3], y[::3]).score(X[1::3], y[1::3]) >= to_match


@pytest.mark.parametrize("method", ["map", "mcmc"])
def test_sound_beliefs_lower_the_held_out_log_loss_with_three_rows_a_class(method):
    X, y = penguins()
    X = X.astype({"island": "category", "sex": "category"})
    ranges = {
        "flipper_length_mm": {"Adelie": (180, 200), "Chinstrap": (185, 210), "Gentoo": (205, 230)},
        "bill_length_mm": {"Adelie": (34, 44), "Chinstrap": (43, 54), "Gentoo": (42, 53)},
    }
    beliefs = [pgm.Between(column, *ends, given=label) for column in ranges for label, ends in ranges[column].items()]
    losses = []
    for seed in range(12):
        train = y.groupby(y).sample(3, random_state=seed).index
        fits = [
            pgm.NaiveBayes(beliefs=own, method=method, random_state=0).fit(X.loc[train], y[train])
            for own in ((), beliefs)
        ]
        losses.append([log_loss(y.drop(train), fit.predict_proba(X.drop(train))) for fit in fits])
    plain, informed = np.mean(losses, 0)
    assert informed < 0.7 * plain


@given(some.integers(0, 2**31), some.sampled_from(["map", "mcmc"]))
def test_a_whole_weight_equals_repeated_rows(seed, method):
    X, y = every_family()
    weight = np.random.default_rng(seed).integers(0, 4, len(y)) + (np.arange(len(y)) < 6)
    model = pgm.NaiveBayes(families=FAMILIES, method=pgm.MCMC(5) if method == "mcmc" else method, random_state=0)
    weighted = model.fit(X, y, weight).predict_proba(X)
    np.testing.assert_allclose(
        model.fit(X.loc[X.index.repeat(weight)], y.repeat(weight)).predict_proba(X), weighted, atol=1e-7
    )


@given(some.floats(-8, 8), some.floats(-1e3, 1e3), some.sampled_from(["mle", "map", pgm.MCMC(5)]))
def test_a_change_of_units_changes_no_answer(exponent, offset, method):
    X, y = every_family()
    factor = 10**exponent
    changed = X.assign(length=(X["length"] + offset) * factor, mass=X["mass"] * factor, size=X["size"] / factor)
    before, after = (
        pgm.NaiveBayes(families=FAMILIES, method=method, random_state=0).fit(T, y).predict_proba(T)
        for T in (X, changed)
    )
    np.testing.assert_allclose(after, before, atol=1e-7)


def test_forgetting_equals_weights_that_decay_with_age():
    X, y = mixed_table()
    weighted = pgm.NaiveBayes().fit(X, y, 0.95 ** np.arange(len(y))[::-1])
    np.testing.assert_allclose(pgm.NaiveBayes(forgetting=0.05).fit(X, y).predict_proba(X), weighted.predict_proba(X))


def test_the_priors_that_were_used_can_be_passed_back():
    X, y = every_family()
    model = pgm.NaiveBayes(families=FAMILIES, beliefs=[pgm.Between("length", 5, 9)]).fit(X, y)
    again = pgm.NaiveBayes(families=FAMILIES, priors=model.priors_).fit(X, y)
    assert again.diagnostics_["solver"] == "closed-form"
    np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), rtol=1e-12)


@pytest.mark.long
def test_the_program_runs_under_the_users_own_float32_nuts_and_spoils_nothing():
    X, y = mixed_table()
    model = pgm.NaiveBayes(method="mcmc", random_state=0).fit(X, y)
    before = model.predict_proba(X)
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model.program(X, y)), num_warmup=300, num_samples=1000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    assert_same_posterior(np.asarray(mcmc.get_samples(group_by_chain=True)["mean"], float), model.draws_["mean"])
    np.testing.assert_array_equal(model.predict_proba(X), before)
