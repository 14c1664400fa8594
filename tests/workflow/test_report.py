import base64
import html.parser
import re
import xml.etree.ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import pgm
from tests.contract.cases import mixed_table, numeric_table
from tests.contract.suite import every_case

pytestmark = pytest.mark.arviz


class Page(html.parser.HTMLParser):
    """A report as a browser would read it."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.links, self.text = path.read_text(encoding="utf-8"), set(), [], ""
        self.feed(self.source)
        self.headings = re.findall("<h2>(.*?)</h2>", self.source)
        self.verdict = html.unescape(re.search('id="verdict".*?</section>', self.source, re.DOTALL)[0])
        pictures = [link for link in self.links if link.startswith("data:image")]
        self.images = [base64.b64decode(link.partition(",")[2]) for link in pictures]
        self.drawn = {text for image in self.images for text in xml.etree.ElementTree.fromstring(image).itertext()}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page_of(tmp_path):
    return lambda model, X, y: Page(pgm.report(model, X, y, path=tmp_path / "report.html"))


def test_a_posterior_gets_every_section_in_one_offline_file(page_of):
    X, y = mixed_table()
    model, settings = (
        pgm.LogisticRegression(missing="indicator", method="mcmc", random_state=0).fit(X, y),
        dict(matplotlib.rcParams),
    )
    page = page_of(model, X, y)
    assert page.headings == [
        "Converged",
        "Model",
        "Priors against posteriors",
        "Sensitivity to the priors",
        "Summary",
        "Prior predictive checks",
        "Posterior predictive checks",
        "Leave-one-out",
        "Calibration",
    ]
    assert all(link.startswith(("data:image/svg+xml", "#")) for link in page.links)
    assert not page.tags & {"script", "link"}
    assert f"{model.summary().loc['coef[bee, mass]', 'mean']:.4g}" in page.text
    assert f"accuracy{model.score(X, y):.4g}" in page.text
    assert {"Pareto k", "prior", "posterior", "class cat"} <= page.drawn
    assert matplotlib.rcParams == settings


def test_a_point_fit_gets_the_short_form(page_of):
    X, y = mixed_table()
    page = page_of(pgm.NaiveBayes().fit(X, y), X, y)
    assert page.headings == ["Converged", "Model", "Estimates", "Calibration"]
    assert "use method='mcmc'" in page.verdict


@every_case
def test_every_estimator_has_a_report(case, page_of):
    X, y = case.data()
    if case.name == "RandomFeatures":
        with pytest.raises(pgm.InputError, match="is a transformer"):
            page_of(case.make().fit(X), X, y)
        return
    page = page_of(case.make().fit(X, y), X, y)
    assert len(page.headings) >= 3 and "Not converged" not in page.headings


def test_a_failed_fit_leads_with_what_to_do(page_of):
    X, y = numeric_table()
    with pytest.warns(pgm.ConvergenceWarning):
        model = pgm.LogisticRegression(method=pgm.MCMC(20), random_state=0).fit(X, y)
    page = page_of(model, X, y)
    assert page.headings[0] == "Not converged" and "Raise num_samples" in page.verdict
    assert 'class="failing"' in page.source


@pytest.mark.long
def test_a_true_model_draws_no_caution_and_each_planted_fault_draws_its_own(page_of):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = pd.DataFrame(rng.normal(y[:, None], 1, (600, 3)), columns=["a", "b", "c"])
    assert "Look into" not in page_of(pgm.GaussianNB(method="mcmc", random_state=0).fit(X, y), X, y).verdict
    X = X.assign(skewed=rng.exponential(size=600), **{f"copy {i}": X["a"] + rng.normal(0, 0.1, 600) for i in range(6)})
    X.loc[17, "c"] = 40
    model = pgm.GaussianNB(beliefs=[pgm.Between("b", 500, 501, given=0, strength=30)], method="mcmc", random_state=0)
    verdict = page_of(model.fit(X, y), X, y).verdict
    for expected in (
        "lies outside nearly all of its prior",
        "does not reproduce .*'skewed'",
        r"Pareto k.*\(row 17\)",
        "do not match the observed",
    ):
        assert re.search(expected, verdict)


def test_a_curve_that_a_regression_misses_is_found(page_of):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 2)), columns=["straight", "curved"])
    y = X["straight"] + X["curved"] ** 2 + rng.logistic(size=500) > 1
    assert (
        "does not reproduce 'y by curved':"
        in page_of(pgm.LogisticRegression(method="mcmc", random_state=0).fit(X, y), X, y).verdict
    )


def test_leave_one_out_is_given_only_for_the_training_rows_and_their_weights(page_of):
    X, y = numeric_table()
    model = pgm.GaussianNB(method=pgm.MCMC(50), random_state=0).fit(X[:30], y[:30])
    assert "elpd_loo" in page_of(model, X[:30][::-1], y[:30][::-1]).text
    assert "These are not the training rows" in page_of(model, X[30:], y[30:]).text
    with pytest.warns(pgm.InputWarning, match="were weighted"):
        text = page_of(model.fit(X, y, np.full(60, 2)), X, y).text
    assert "were weighted" in text and "elpd_loo" not in text


@pytest.mark.parametrize("model", [pgm.LogisticRegression(), pgm.DecisionTreeClassifier()])
def test_a_table_of_counts_is_not_scored_as_if_each_cell_were_one_row(model, page_of):
    X, y, counts = pd.DataFrame({"a": list("uuvv")}), pd.Series([0, 1, 0, 1]), [80, 20, 20, 80]
    with pytest.warns(pgm.InputWarning, match="were weighted"):
        page = page_of(model.fit(X, y, counts), X, y)
    assert "accuracy" not in page.text and "Pass the sample_weight of the fit" in page.verdict
    rows = X.index.repeat(counts)
    assert "accuracy0.8\n" in page_of(model, X.loc[rows], y.loc[rows]).text


def test_sequences_come_as_a_vector_with_lengths_or_as_a_list(tmp_path):
    steps = np.tile([0.0, 0.3, -0.2, 5, 5.4, 4.9], 10) + np.sin(np.arange(60)) / 4
    model = pgm.HiddenMarkovModel(2, random_state=0).fit(steps, lengths=[20, 40])
    flat = pgm.report(model, steps, lengths=[20, 40], path=tmp_path / "flat.html")
    listed = pgm.report(model, [steps[:20], steps[20:]], path=tmp_path / "listed.html")
    assert "60 rows" in Page(flat).text and Page(flat).text == Page(listed).text
    with pytest.raises(pgm.InputError, match="lengths applies to a HiddenMarkovModel"):
        pgm.report(pgm.GaussianNB().fit(*numeric_table()), *numeric_table(), tmp_path / "other.html", lengths=[60])


def test_names_stay_text(page_of):
    X, y = mixed_table()
    names = ["<script>alert(1)</script>", "$x^{2$", "a&b\x00", '"><img src=x>', "体重"]
    X, y = X.set_axis(names, axis=1), pd.Series(y).replace({"ant": "</td><b>", "bee": "_$\\bad$"})
    page = page_of(pgm.NaiveBayes(method=pgm.MCMC(50), random_state=0).fit(X, y), X, y)
    assert not page.tags & {"script", "b"} and "x" not in page.links
    assert f"mean[</td><b>, {names[0]}]" in page.text
    assert {names[0], names[1], names[4], "_$\\bad$"} <= page.drawn


@pytest.mark.long
def test_hundreds_of_parameters_make_a_page_of_bounded_size(page_of):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(90, 200))).join(pd.DataFrame(rng.choice(list("ab"), (90, 6))), rsuffix="c")
    y = np.arange(90) % 3
    page = page_of(pgm.NaiveBayes(method=pgm.MCMC(50), random_state=0).fit(X, y), X, y)
    assert "even sample of the 1,239 parameters" in page.text
    assert "and 5 more" in page.images[0].decode()
    assert len(page.source) < 1_000_000


def test_a_wide_table_keeps_its_label_in_the_graph_and_its_firmest_prior_in_the_panels(page_of):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.choice(list("ab"), (60, 14))).add_prefix("c"), np.arange(60) % 2
    beliefs = [pgm.Proportions(name, {"a": 0.5, "b": 0.5}, strength=1000) for name in ("c9", "c13")]
    page = page_of(pgm.NaiveBayes(beliefs=beliefs, method=pgm.MCMC(20), random_state=0).fit(X, y), X, y)
    # The columns and their tables, without y's.
    assert re.findall(r"and (\d+) more", page.images[0].decode()) == ["13", "13"]
    with_priors = {text.partition("[")[0] for text in page.drawn if text.endswith("]")}
    assert {"probs_c9", "probs_c13"} <= with_priors


def test_one_of_a_thing_is_singular(page_of):
    X, y = numeric_table()
    X = X[["length"]]
    assert " rows, 1 column. " in page_of(pgm.GaussianNB().fit(X, y), X, y).text


def test_a_report_that_cannot_be_made_leaves_the_old_file(tmp_path):
    (X, y), path = numeric_table(), tmp_path / "report.html"
    model = pgm.GaussianNB().fit(X, y)
    path.write_text("old")
    for arguments, message in (
        ((model, X, None), "needs y"),
        ((model, X, y[1:]), "lengths"),
        ((make_pipeline(model), X, y), "last step"),
    ):
        with pytest.raises(pgm.InputError, match=message):
            pgm.report(*arguments, path=path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.html", "old")]


def test_rows_with_a_state_or_label_that_only_had_weight_0_are_left_out_by_name(tmp_path):
    rows = pd.DataFrame({"rain": ["no", "no", "yes", "yes", "hail"], "wet": [0, 1, 1, 1, 0]}, list("abcde"))
    for model, X, y in [
        (pgm.BayesianNetwork([("rain", "wet")]), rows, None),
        (pgm.GaussianNB(), rows[["wet"]], rows["rain"]),
    ]:
        model.fit(X, y, sample_weight=[1, 1, 1, 1, 0])
        with pytest.warns(pgm.InputWarning, match="leaves out 1 row .*'e'"):
            page = pgm.report(model, X, y, tmp_path / "report.html").read_text()
        assert "leaves out 1 row" in page and "4 rows, " in page
        with pytest.raises(pgm.InputError, match="'hail'"):
            pgm.report(model, X[4:], None if y is None else y[4:], tmp_path / "report.html")
