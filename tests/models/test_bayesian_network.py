import io
import itertools
from xml.etree import ElementTree

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, strategies
from numpyro.infer import Predictive
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import pgm
from tests.graphs import DIAMOND, DIAMOND_STATES, diamond_joint, diamond_rows, onto, product, random_network, reference
from tests.support import assert_moments, assert_same_posterior, counting_compilations, log_joint

STATES = {"rain": ["no", "yes"], "wet": ["dry", "wet"]}
TABLES = {"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.4, 0.6]]}
ROWS = pd.DataFrame({"rain": ["no", "no", "no", "yes"], "wet": ["dry", "dry", "wet", "wet"]})


def lawn(**arguments):
    return pgm.BayesianNetwork([("rain", "wet")], **{"states": STATES} | arguments)


def diamond(**arguments):
    return pgm.BayesianNetwork(DIAMOND, states=DIAMOND_STATES, random_state=0, **arguments)


def with_gaps(seed=0, n_rows=30):
    return diamond_rows(np.random.default_rng(seed), n_rows)[1]


def likelihoods(tables, frame):
    """Each row's probability by enumeration, on the last axis."""
    joint = diamond_joint(tables)
    rows = [tuple(slice(None) if np.isnan(x) else slice(int(x), int(x) + 1) for x in row) for row in frame.to_numpy()]
    return np.stack([joint[(..., *row)].sum((-1, -2, -3, -4)) for row in rows], -1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"method": "mle"}, [1 / 3, 1]),
        ({}, [2 / 5, 2 / 3]),
        ({"tables": TABLES, "strength": 20}, [3 / 23, 13 / 21]),
        ({"beliefs": [pgm.Proportions("wet", {"wet": 0.6, "dry": 0.4}, given={"rain": "yes"})]}, [2 / 5, 7 / 11]),
        ({"beliefs": [pgm.Proportions("wet", {"wet": 0.5, "dry": 0.5}, strength=4)]}, [3 / 7, 3 / 5]),
        ({"priors": {"probs_wet": dist.Dirichlet(np.array([1.0, 3.0]))}}, [4 / 7, 4 / 5]),
        ({"fixed": {"probs_wet": [0.3, 0.7]}}, [0.7, 0.7]),
        ({"forgetting": 0.5}, [1.5 / 2.875, 2 / 3]),
    ],
)
def test_complete_rows_are_added_to_the_pseudo_counts(arguments, expected):
    np.testing.assert_allclose(lawn(**arguments).fit(ROWS).table("wet")["wet"], expected)


def test_tables_may_be_arrays_dicts_or_frames(tmp_path):
    by_name = {"rain": {"no": 0.8, "yes": 0.2}, "wet": {"yes": {"dry": 0.4, "wet": 0.6}, "no": [0.9, 0.1]}}
    np.testing.assert_equal(lawn(states=None, tables=by_name).params_, lawn(tables=TABLES).params_)
    asia = reference("asia.bif")
    frames = {node: asia.table(node) for node in asia.nodes_} | {"dysp": asia.table("dysp").swaplevel().iloc[::-1]}
    pgm.BayesianNetwork(asia.edges, tables=frames).save(tmp_path / "asia.npz")
    np.testing.assert_equal(pgm.load(tmp_path / "asia.npz").params_, asia.params_)


def test_complete_rows_give_exact_draws_and_an_exact_predictive():
    model = lawn(tables=TABLES, method="mcmc", random_state=0).fit(ROWS)
    beta = scipy.stats.beta([2, 7], [11, 4])
    assert model.diagnostics_["solver"] == "exact"
    assert_moments(model.draws_["probs_wet"][..., 1], beta.mean(), beta.std())
    assert model.query("rain", {"wet": "wet"})["yes"] == pytest.approx(3 * 7 / 11 / (3 * 7 / 11 + 11 * 2 / 13))
    low, high = model.query_interval("wet", do={"rain": "yes"}).loc["wet"]
    np.testing.assert_allclose(scipy.stats.beta.cdf([low, high], 7, 4), [0.05, 0.95], atol=4.5 * 0.0035)
    np.testing.assert_allclose(np.stack(model.predict_interval(ROWS, "wet"))[:, 3, 1], [low, high])
    np.testing.assert_allclose(model.predict_draws(ROWS, "wet").sel(row=3), model.draws_["probs_wet"][:, :, 1])


def test_the_program_is_the_prior_times_the_probability_of_what_is_observed():
    tables, frame = diamond_rows(np.random.default_rng(0), 30)
    sites = {f"probs_{node}": table for node, table in tables.items()}
    expected = np.log(likelihoods(tables, frame)).sum() + 2 * np.log(2)  # a flat Dirichlet on 3 states has density 2
    assert log_joint(diamond().program(frame), sites) == pytest.approx(expected)


def test_the_program_can_simulate():
    import jax
    from numpyro import handlers

    program = handlers.uncondition(lawn(fixed={f"probs_{n}": t for n, t in TABLES.items()}).program(ROWS))
    drawn = np.array(Predictive(program, num_samples=2000)(jax.random.key(0))["nodes"]).reshape(-1, 2)
    np.testing.assert_allclose(np.bincount(drawn @ [2, 1]) / 8000, [0.72, 0.08, 0.08, 0.12], atol=0.023)


def test_em_climbs_the_programs_objective_to_where_the_generic_solver_ends():
    frame = with_gaps()
    model = diamond().fit(frame)
    trace, tables = model.diagnostics_["trace"], model.params_
    assert model.diagnostics_["solver"] == "em"
    assert (np.diff(trace) > -1e-12).all()
    log_odds_term = sum(np.log(table).sum() for table in tables.values())
    assert trace[-1] == pytest.approx(log_joint(model.program(frame), tables) - 2 * np.log(2) + log_odds_term)
    for site, value in diamond(method=pgm.MAP(solver="generic")).fit(frame).params_.items():
        np.testing.assert_allclose(tables[site], value, atol=1e-4)


def test_em_gives_the_same_compiled_and_in_blocks(monkeypatch):
    from pgm.inference.graphs import queries

    expected = diamond().fit(with_gaps(n_rows=200)).params_
    monkeypatch.setattr(queries, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(queries, "_BLOCK_ENTRIES", 600)
    for site, value in diamond().fit(with_gaps(n_rows=200)).params_.items():
        np.testing.assert_allclose(value, expected[site], atol=1e-7)


def test_em_that_runs_out_of_iterations_says_so():
    with pytest.warns(pgm.ConvergenceWarning, match="max_iter"):
        assert not diamond(method=pgm.MAP(max_iter=2)).fit(with_gaps()).converged_


def test_a_hidden_node_is_recovered_up_to_its_labels():
    edges, child = [("H", name) for name in "wxyz"], [[0.9, 0.1], [0.2, 0.8]]
    truth = pgm.BayesianNetwork(edges, tables={"H": [0.3, 0.7]} | dict.fromkeys("wxyz", child))
    frame = truth.sample(20_000, random_state=0).drop(columns="H")
    model = pgm.BayesianNetwork(edges, states={"H": 2}, method="mle", random_state=0).fit(frame)
    np.testing.assert_allclose(np.sort(model.params_["probs_H"]), [0.3, 0.7], atol=0.02)
    assert model.score(frame) >= truth.score(frame)
    assert "arbitrary" in model.diagnostics_["notes"][0]


@pytest.mark.long
def test_gibbs_agrees_with_nuts_and_with_importance_sampling():
    frame = with_gaps(n_rows=12)
    model = diamond(method="mcmc").fit(frame)
    nuts = diamond(method=pgm.MCMC(num_warmup=300, num_chains=2, solver="generic")).fit(frame)
    assert model.diagnostics_["solver"] == "gibbs"
    for site, draws in model.draws_.items():
        assert_same_posterior(draws, nuts.draws_[site])
    rng = np.random.default_rng(0)
    prior = {site: rng.dirichlet(np.ones(t.shape[-1]), (200_000, *t.shape[:-1])) for site, t in model.params_.items()}
    predictive = np.tensordot(likelihoods(prior, frame).prod(-1), diamond_joint(prior), 1)
    for fit in (model, nuts):
        np.testing.assert_allclose(fit.query("a", {"d": 1}), onto(predictive[..., 1], [0]), atol=0.02)
        np.testing.assert_allclose(fit.marginals({"d": 1})["a"], fit.query("a", {"d": 1}))
    drawn = model.sample(20_000, evidence={"d": 1}, random_state=0)["a"].mean()
    filled = pd.concat(model.impute(pd.DataFrame({"a": [None], "d": [1]}), draws=600))["a"].mean()
    assert drawn == pytest.approx(model.query("a", {"d": 1})[1], abs=0.016)
    assert filled == pytest.approx(drawn, abs=0.1)
    best = tuple(model.most_probable().values())
    assert best == model.query(list("abcd")).idxmax()


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.long
def test_intervals_cover_the_truth_and_ranks_are_uniform_with_a_quarter_of_cells_missing():
    rng, covered, ranks, n = np.random.default_rng(1), 0, [], 200
    method = pgm.MCMC(num_samples=199, num_warmup=60, num_chains=1)
    for i in range(n):
        tables, frame = diamond_rows(rng, 30)
        model = diamond(method=method).set_params(random_state=i).fit(frame)
        low, high = model.query_interval("a", {"d": 1}).loc[0]
        covered += low <= onto(diamond_joint(tables)[..., 1], [0])[0] <= high
        ranks.append([(model.draws_[f"probs_{v}"].reshape(199, -1)[:, 0] < t.flat[0]).sum() for v, t in tables.items()])
    assert scipy.stats.binomtest(int(covered), n, 0.9).pvalue > 0.001
    for own in np.transpose(ranks):
        assert scipy.stats.chisquare(np.bincount(own // 20, minlength=10)).pvalue > 0.001


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize("method", ["map", pgm.MCMC(50, 40, 2)])
def test_a_weight_is_a_repeated_row_and_a_second_fit_compiles_nothing(method):
    frame, weight = with_gaps(n_rows=20), np.arange(20) % 3
    weighted = diamond(method=method).fit(frame, sample_weight=weight)
    with counting_compilations() as compiled:
        repeated = diamond(method=method).fit(frame.loc[frame.index.repeat(weight)])
    np.testing.assert_allclose(weighted.draws_["probs_d"], repeated.draws_["probs_d"])
    assert not compiled


def test_a_prior_that_is_not_dirichlet_goes_to_the_generic_solver():
    logistic_normal = dist.TransformedDistribution(
        dist.Normal(np.zeros(1), 1e-3).to_event(1), dist.transforms.StickBreakingTransform()
    )
    model = lawn(priors={"probs_rain": logistic_normal}, random_state=0).fit(ROWS)
    assert model.diagnostics_["solver"] == "lbfgs"
    np.testing.assert_allclose(model.query("rain"), 0.5, atol=1e-4)


def test_a_zero_is_structural():
    model = lawn(tables={"wet": [[0.9, 0.1], [0, 1]]}, method="mcmc", random_state=0)
    assert (model.fit(ROWS.assign(rain=["no", None, None, "yes"])).draws_["probs_wet"][:, :, 1] == [0, 1]).all()
    with pytest.raises(pgm.InputError, match="structural zero in row 0: node 'wet' given rain=yes cannot be 'dry'"):
        model.fit(ROWS.assign(rain="yes"))


def test_a_refusal_carries_its_row_and_node():
    with pytest.raises(pgm.InputError) as zero:
        lawn(tables={"wet": [[0.9, 0.1], [0, 1]]}).fit(ROWS.assign(rain="yes").set_axis(list("wxyz")))
    with pytest.raises(pgm.InputError) as unknown:
        lawn().fit(ROWS.replace("yes", "maybe"))
    assert (zero.value.cause, zero.value.column, zero.value.row) == ("structural zero", "wet", "w")
    assert (unknown.value.cause, unknown.value.column, unknown.value.row) == ("unknown state", "rain", 3)


def test_a_zero_that_is_stated_later_is_held_against_the_rows_that_em_completed():
    model = lawn().partial_fit(pd.DataFrame({"rain": [None], "wet": ["dry"]}))
    with pytest.raises(pgm.InputError, match="structural zero: node 'wet' given rain=yes cannot be 'dry'"):
        model.set_params(tables={"wet": [[0.9, 0.1], [0, 1]]}).partial_fit(ROWS)


def test_the_size_limit_can_change_after_a_fit():
    model = lawn().fit(ROWS)
    with pytest.raises(pgm.InputError, match="max_table_size is 1"):
        model.set_params(max_table_size=1).query("wet")


def test_maximum_likelihood_says_what_it_ignores_and_what_it_cannot_know():
    with pytest.warns(pgm.InputWarning, match="ignores tables"):
        assert lawn(tables=TABLES, method="mle").fit(ROWS).table("rain")["no"].item() == 0.75
    with pytest.warns(pgm.InputWarning, match="No row informs part of the table of 'wet'"):
        assert lawn(method="mle").fit(ROWS[:3]).table("wet").loc["yes"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("states", [[1, 2], ["1", "2"], [2, 1]])
def test_a_state_is_found_by_name_and_rows_keep_their_order(states):
    model = lawn(states=STATES | {"rain": states}, tables=TABLES)
    expected = [0.6, 0.1] if states == [2, 1] else [0.1, 0.6]
    assert model.query("wet", {"rain": 1})["wet"] == pytest.approx(expected[0])
    frame = pd.DataFrame({"rain": [2, np.nan, 1]}, index=[9, 3, 5])
    found = model.predict_proba(frame, target="wet")["wet"]
    pd.testing.assert_series_equal(found, pd.Series([expected[1], 0.2, expected[0]], [9, 3, 5], name="wet"))
    assert model.impute(frame)["rain"].tolist() == [2, int(states[0]), 1]
    with pytest.raises(pgm.InputError, match="no state 0"):
        model.query("wet", {"rain": 0})


def test_samples_and_imputations_keep_the_form_of_the_data():
    frame = pd.DataFrame({"size": pd.cut([1, 5, 5, 9, 9, np.nan], [0, 3, 6, 10]), "big": [False] * 3 + [True] * 3})
    model = pgm.BayesianNetwork([("big", "size")], random_state=0).fit(frame.assign(alone=list("xyxyxy")))
    assert model.sample(5)[list(frame)].dtypes.to_dict() == frame.dtypes.to_dict()
    assert model.nodes_ == ["big", "size", "alone"]
    assert model.impute(frame)["size"].tolist() == [*frame["size"][:5], pd.Interval(6, 10)]
    assert model.predict(frame[:5], "big").tolist() == [False] * 3 + [True] * 2


def test_prior_samples_follow_the_beliefs():
    model = lawn(beliefs=[pgm.Proportions("rain", {"no": 0.1, "yes": 0.9})], random_state=0)
    assert (model.sample_prior(ROWS, n=4000)["rain"] == "yes").mean() == pytest.approx(0.9, abs=0.022)


def test_likely_slips_in_a_table_of_rows_are_pointed_out():
    with pytest.warns(pgm.InputWarning, match="'Rain' is no node.*'rain' has no column"):
        lawn(tables=TABLES).score(ROWS.rename(columns={"rain": "Rain"}))
    with pytest.warns(pgm.InputWarning, match="never its state 'None'"):
        lawn(states=STATES | {"rain": ["None", "yes"]}).fit(pd.read_csv(io.StringIO("rain,wet\nNone,dry\nyes,wet")))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pgm.BayesianNetwork([("a", "b"), ("b", "c"), ("c", "a")]).fit(ROWS), "cycle: a -> b -> c -> a"),
        (lambda: pgm.BayesianNetwork(("rain", "wet")).fit(ROWS), "pairs of nodes"),
        (lambda: pgm.BayesianNetwork([("rain", "wett")]).fit(ROWS), "'wett' is never observed.*'rain', 'wet'"),
        (lambda: lawn(tables=TABLES).query("wet", {"rain": "yse"}), "no state 'yse'.*'no', 'yes'"),
        (lambda: lawn(tables=TABLES).query("wt"), "Unknown node 'wt'.*'rain', 'wet'"),
        (lambda: lawn(tables=TABLES).query("wet", {"rain": "no"}, {"rain": "no"}), "both evidence and do"),
        (lambda: lawn(tables=TABLES).query_interval("wet"), "method='mcmc'"),
        (lambda: lawn(tables=TABLES | {"wet": np.transpose(TABLES["wet"])}).query("wet"), "rain=no sum to 1.3"),
        (lambda: lawn(tables=TABLES | {"wet": [0.5, 0.5]}).query("wet"), r"shape \(2,\), but needs \(2, 2\)"),
        (lambda: lawn(states=None, tables=TABLES).fit(ROWS), "no state 'no'.*0, 1"),
        (lambda: lawn().fit(ROWS.replace("yes", "maybe")), r"'maybe' \(in row 3\)"),
        (lambda: pgm.MarkovRandomField().fit(ROWS.assign(wet=[0.1, 0.7, 1.3, 2.2])), "'wet' looks continuous.*bin it"),
        (lambda: lawn().fit(ROWS, [0, 0, 1, 1]), "takes no y"),
        (lambda: lawn(beliefs=[pgm.Between("wet", 0, 1)]).fit(ROWS), "takes Proportions"),
        (lambda: lawn(beliefs=[pgm.Proportions("rain", {"no": 1}, {"wet": "dry"})]).fit(ROWS), "no parent"),
        (lambda: lawn(tables=TABLES, beliefs=[pgm.Proportions("rain", {"no": 1, "yes": 0})]).fit(ROWS), "two stat"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(pgm.InputError, match=message):
        call()


def test_a_network_without_all_its_tables_knows_only_its_graph():
    assert pgm.BayesianNetwork([*DIAMOND, ("d", "e")]).markov_blanket("b") == ["a", "c", "d"]
    with pytest.raises(NotFittedError, match="no full table for 'wet'"):
        lawn(tables={"rain": [0.5, 0.5]}).query("rain")


@given(seed=strategies.integers(0, 2**32))
def test_d_separation_is_independence_in_a_generic_distribution(seed):
    rng = np.random.default_rng(seed)
    model, sizes, factors = random_network(rng, zeros=0)
    for a, b in itertools.combinations(range(len(sizes)), 2):
        seen = [v for v in range(len(sizes)) if v not in (a, b) and rng.random() < 0.4]
        p = onto(product(sizes, factors), [a, b, *seen])
        independent = np.allclose(p * p.sum((0, 1)), p.sum(0) * p.sum(1)[:, None], rtol=1e-11, atol=0)
        separated = model.d_separated(a, b, given=seen)
        assert separated == independent or (independent and 1 in sizes)


def test_cross_validation_prefers_the_true_graph():
    truth = reference("asia.bif")
    frame, model = truth.sample(1000, random_state=0), pgm.BayesianNetwork(truth.edges, states=truth.states_)
    assert cross_val_score(model, frame).mean() > cross_val_score(clone(model).set_params(edges=[]), frame).mean()


def test_the_drawing_shows_marginals_and_keeps_names_as_text():
    model = lawn(states=STATES | {"rain": ["<b>&", "yes"]}, tables=TABLES)
    texts = [element.text for element in ElementTree.fromstring(model.draw({"wet": "wet"})).findall(".//{*}text")]
    assert texts == ["rain", "<b>&", "40.0%", "yes", "60.0%", "wet", "dry", "0.0%", "wet", "100%"]
    assert model._repr_mimebundle_()["image/svg+xml"] == model.draw()
    assert "image/svg+xml" not in lawn()._repr_mimebundle_()


@pytest.mark.arviz
def test_arviz_and_the_report_get_the_likelihood_of_each_row_and_the_graph(tmp_path):
    frame = with_gaps()
    model = diamond(method="mcmc").fit(frame)
    exported = model.to_arviz(frame)
    np.testing.assert_allclose(exported.log_likelihood["joint"], np.log(likelihoods(model.draws_, frame)), atol=1e-12)
    assert exported.posterior["probs_d"].dims == ("chain", "draw", "b_state", "c_state", "d_state")
    assert exported.posterior_predictive["a"].shape == (4, 1000, frame["a"].count())
    page = pgm.report(model, frame, path=tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Converged", "data:image/svg+xml", "Leave-one-out"))


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_gibbs_survives_rows_whose_probability_underflows():
    rare = {"x": [[1e-200, 1], [3e-200, 1]], "y": [[1e-200, 1], [1e-200, 1]]}
    fixed = {f"probs_{node}": table for node, table in rare.items()}
    model = pgm.BayesianNetwork([("h", "x"), ("h", "y")], states=dict.fromkeys("hxy", 2), fixed=fixed)
    model.set_params(method=pgm.MCMC(500, 40, 2), random_state=0).fit(pd.DataFrame({"x": [0], "y": [0]}))
    assert_moments(model.draws_["probs_h"][..., 1], 7 / 12, np.sqrt(5 / 12 - (7 / 12) ** 2))  # density (1 + 2p) / 2


@pytest.mark.arviz
def test_cells_that_convergence_leaves_out_are_not_failed_in_the_summary():
    network = pgm.BayesianNetwork(tables={"a": [1 - 1e-7, 1e-7]}, method="mcmc", random_state=0)
    assert network.fit(pd.DataFrame({"a": [0]})).converged_
    assert network.summary()["ok"].all()


def test_a_boolean_node_and_one_of_0_and_1_each_keep_their_own_states():
    frame = pd.DataFrame({"rain": [False, True, True], "wet": [0, 1, 1]})
    profile = pgm.BayesianNetwork([("rain", "wet")]).fit(frame).profile()
    assert profile.index.tolist() == ["rain[False]", "rain[True]", "wet[0]", "wet[1]"]


@pytest.mark.parametrize("listed", [pd.Index, pd.Series, pd.Categorical, pd.array])
def test_states_and_rows_from_pandas_mean_the_same_after_saving(tmp_path, listed):
    rows = {"no": pd.Series({"wet": 0.1, "dry": 0.9}), "yes": pd.Series({"wet": 0.6, "dry": 0.4})}
    states = {"rain": listed(["no", "yes"]), "wet": ["dry", "wet"], "day": range(2)}
    lawn(states=states, tables=TABLES | {"wet": rows, "day": [0.5, 0.5]}).save(tmp_path / "lawn.npz")
    refitted = pgm.load(tmp_path / "lawn.npz").fit(ROWS)
    np.testing.assert_allclose(refitted.table("wet"), [[11 / 13, 2 / 13], [4 / 11, 7 / 11]])


def test_a_loaded_network_of_tables_alone_has_no_rows_to_merge(tmp_path):
    lawn(tables=TABLES).save(tmp_path / "lawn.npz")
    with pytest.raises(NotFittedError, match="no rows yet"):
        pgm.load(tmp_path / "lawn.npz").merge(lawn(tables=TABLES).fit(ROWS))


def test_a_loaded_graph_that_was_never_fitted_follows_its_arguments(tmp_path):
    lawn(tables=TABLES).save(tmp_path / "lawn.npz")
    network = pgm.load(tmp_path / "lawn.npz").set_params(tables=TABLES | {"rain": {"no": 0.125, "yes": 0.875}})
    assert network.query("rain")["yes"] == pytest.approx(0.875)
    pgm.MarkovRandomField.grid((1, 2), coupling=1.0).save(tmp_path / "grid.npz")
    field = pgm.load(tmp_path / "grid.npz")
    assert field.log_partition() == pytest.approx(np.log(2 * np.e + 2))
    assert field.set_params(log_potentials=[None, 0.0]).log_partition() == pytest.approx(np.log(4))
