import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from sklearn.linear_model import LogisticRegression

import pgm
from tests.graphs import given, onto, product
from tests.support import assert_moments, log_joint

Field = pgm.MarkovRandomField
SIZES, LOOP = (2, 3, 2), [(0, 1), (1, 2), (2, 0)]


def loop_rows(n_rows=400):
    rng = np.random.default_rng(0)
    factors = [(scope, rng.gamma(6, size=[SIZES[v] for v in scope])) for scope in LOOP]
    return Field.from_factors(factors).sample(n_rows, random_state=0)


def grid_joint(shape, coupling, unary):
    pixels, n_states = np.arange(np.prod(shape)).reshape(shape), unary.shape[-1]
    pairs = [pair for line in (*pixels, *pixels.T) for pair in itertools.pairwise(line.tolist())]
    factors = [(pair, np.exp(coupling * np.eye(n_states))) for pair in pairs]
    weights = np.exp(np.broadcast_to(unary, (*shape, n_states))).reshape(-1, n_states)
    return product([n_states] * pixels.size, factors + [((i,), own) for i, own in enumerate(weights)])


def test_a_potts_grid_equals_enumeration_exactly_and_by_gibbs():
    unary = np.random.default_rng(0).normal(size=(2, 4, 3))
    field, joint = Field.grid((2, 4), 0.7, unary=unary), grid_joint((2, 4), 0.7, unary)
    expected = np.reshape([onto(given(joint, {5: 2}), [i]) for i in range(8)], (2, 4, 3))
    assert field.log_partition() == pytest.approx(np.log(joint.sum()))
    np.testing.assert_allclose(field.marginal_array({5: 2}), expected, atol=1e-12)
    probs, mcse = field.marginal_array({5: 2}, approximate=True, random_state=0, return_mcse=True)
    assert (abs(probs - expected) <= 5 * mcse + 1e-12).all()
    assert mcse.max() < 0.02
    assert field.markov_blanket(5) == [1, 4, 6]
    conditional = onto(joint, [1, 4, 6, 5]).reshape(-1, 3)
    np.testing.assert_allclose(field.table(5), conditional / conditional.sum(1, keepdims=True))


@pytest.mark.long
def test_a_large_image_is_refused_exactly_and_denoised_by_gibbs():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:256, :256]
    clean = np.hypot(x - 128, y - 128) < 80
    noisy = clean ^ (rng.random(clean.shape) < 0.15)
    field = Field.grid((256, 256), 1.5, unary=np.log(np.where(noisy[..., None] == [0, 1], 0.85, 0.15)))
    with pytest.raises(pgm.InputError, match=r"10\^77 entries.*approximate=True"):
        field.marginals()
    assert (field.marginal_array(approximate=True, num_samples=160, random_state=0).argmax(-1) != clean).mean() < 0.01


def test_the_program_is_the_prior_times_the_normalised_weight_of_what_is_observed():
    rng = np.random.default_rng(0)
    frame = loop_rows(20).mask(rng.random((20, 3)) < 0.3)
    logs = [rng.normal(size=[SIZES[v] for v in scope]) for scope in LOOP]
    joint = product(SIZES, list(zip(LOOP, map(np.exp, logs), strict=True)))
    expected = sum(np.log(given(joint, row.dropna().to_dict()).sum() / joint.sum()) for _, row in frame.iterrows())
    expected += sum(scipy.stats.norm.logpdf(table, 0, 2).sum() for table in logs)
    sites = {f"log_potential_{i}": table for i, table in enumerate(logs)}
    assert log_joint(Field(LOOP).program(frame), sites) == pytest.approx(expected)


def test_maximum_likelihood_matches_each_edges_frequencies_and_the_mode_shrinks_them():
    frame = loop_rows()
    mle, mode = Field(LOOP, method="mle").fit(frame), Field(LOOP).fit(frame)
    for i, (a, b) in enumerate(LOOP):
        counts = pd.crosstab(frame[a], frame[b]).to_numpy().ravel()
        np.testing.assert_allclose(mle.query([a, b]), counts / 400, atol=1e-7)
        pull = mode.params_[f"log_potential_{i}"].ravel() / 4
        np.testing.assert_allclose(400 * mode.query([a, b]), counts - pull, atol=1e-4)


@pytest.mark.long
def test_mcmc_matches_quadrature():
    frame = Field.grid((2, 2), 0.8).sample(25, random_state=0)
    model = Field.grid((2, 2), fixed={"log_potential_0": 0}, method=pgm.MCMC(1000, 300, 2), random_state=0).fit(frame)
    values = np.linspace(-2, 4, 301)
    joints = np.array([onto(grid_joint((2, 2), value, np.zeros(2)), range(4)) for value in values])
    weights = scipy.special.softmax(np.log(joints[:, *frame.to_numpy().T]).sum(1) - values**2 / 8)
    mean = weights @ values
    assert_moments(model.draws_["log_potential_1"], mean, np.sqrt(weights @ (values - mean) ** 2))
    predictive = np.tensordot(weights, joints, 1)
    np.testing.assert_allclose(model.query(0, {1: 1}), onto(predictive[:, 1], [0]), atol=0.01)
    np.testing.assert_allclose(model.score_samples(frame), np.log(predictive[*frame.to_numpy().T]), atol=0.05)
    low, high = model.query_interval(0, {1: 1}).loc[1]
    assert low < model.query(0, {1: 1})[1] < high


def test_the_pseudo_likelihood_of_an_ising_grid_is_a_logistic_regression_on_neighbours():
    images = Field.grid((30, 30), 0.5, unary=[0, 0.1]).sample(4, approximate=True, random_state=0).to_numpy()
    with pytest.raises(pgm.InputError, match="likelihood='pseudo'"):
        Field.grid((30, 30)).fit(images)
    model = Field.grid((30, 30), likelihood="pseudo", method="mle").fit(images)
    spins = np.pad(2 * images.reshape(4, 30, 30) - 1, ((0, 0), (1, 1), (1, 1)))
    around = spins[:, :-2, 1:-1] + spins[:, 2:, 1:-1] + spins[:, 1:-1, :-2] + spins[:, 1:-1, 2:]
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(around.reshape(-1, 1), images.ravel())
    assert model.params_["log_potential_1"] == pytest.approx(peer.coef_.item(), abs=1e-5)
    np.testing.assert_allclose(model.params_["log_potential_0"], [0, peer.intercept_.item()], atol=1e-5)
    assert model.params_["log_potential_1"] == pytest.approx(0.5, abs=0.1)


def test_a_weight_of_zero_survives_a_fit_and_refuses_rows_that_contradict_it():
    field, frame = Field.from_factors([(("ab", "cd"), [[1, 0], [1, 1]])]), pd.DataFrame({"ab": [0, 1, 1]})
    assert field.fit(frame.assign(cd=[0, 0, 1])).query("cd", {"ab": 0}).tolist() == [1, 0]
    with pytest.raises(pgm.InputError, match="structural zero in row 0"):
        field.fit(frame.assign(cd=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Field.from_factors([((0, 1), [[1, -1], [1, 1]])]), "negative"),
        (
            lambda: Field.from_factors([((0, 1), np.ones((2, 2))), ((1,), np.ones(3))]),
            r"\(3,\), but needs shape \(2,\)",
        ),
        (lambda: Field.from_factors([((0,), [1, 0]), ((0,), [0, 1])]).marginals(), "every state probability 0"),
        (lambda: Field.grid((2, 3), unary=np.zeros((3, 2, 2))), r"needs \(2,\) or \(2, 3, 2\)"),
        (lambda: Field.grid((2, 2)).query(0, do={1: 0}), "no causal direction"),
        (lambda: Field.grid((2, 2)).fit(np.zeros((2, 2))), "each image one row"),
        (lambda: Field(LOOP, method="mle").fit(loop_rows(3)), "No row has.*no maximum"),
        (lambda: Field(LOOP, likelihood="pseudo", method="mcmc").fit(loop_rows()), "too narrow"),
        (lambda: Field(LOOP, likelihood="pseudo").fit(loop_rows().replace(2, np.nan)), "needs complete rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(pgm.InputError, match=message):
        call()


@pytest.mark.arviz
def test_a_field_goes_to_arviz_and_the_report(tmp_path):
    frame = loop_rows(40)
    model = Field(LOOP, method=pgm.SVI(num_samples=100), random_state=0).fit(frame)
    likelihood = np.exp(model.to_arviz(frame).log_likelihood["joint"]).mean(("chain", "draw"))
    np.testing.assert_allclose(np.log(likelihood), model.score_samples(frame))
    assert "data:image/svg+xml" in pgm.report(model, frame, path=tmp_path / "report.html").read_text()


def test_an_image_may_be_unsigned():
    scores = Field.grid((1, 2), np.log(3)).score_samples(np.array([[1, 1], [0, 1]], np.uint8))
    np.testing.assert_allclose(np.exp(scores), [3 / 8, 1 / 8])


def test_the_labels_of_a_factor_are_not_ignored():
    with pytest.raises(pgm.InputError, match="read by position, not by its labels"):
        Field.from_factors([(["a"], pd.Series({"yes": 3, "no": 1}))], states={"a": ["no", "yes"]})


def test_replicates_from_the_joint_table_follow_the_fitted_shares():
    frame = pd.DataFrame({"a": np.arange(6000) % 2, "b": np.arange(6000) % 3})
    model = pgm.MarkovRandomField([("a", "b")], random_state=0, method="mle")
    counts = np.array([1, 2, 3, 6, 1, 7])
    model.fit(pd.DataFrame(np.indices((2, 3)).reshape(2, -1).T.repeat(counts, 0), columns=["a", "b"]))
    drawn = model.to_arviz(frame).posterior_predictive
    shares = np.bincount((3 * drawn["a"] + drawn["b"]).to_numpy().ravel()) / len(frame)
    np.testing.assert_allclose(shares, counts / counts.sum(), atol=4 * 0.5 / len(frame) ** 0.5)
