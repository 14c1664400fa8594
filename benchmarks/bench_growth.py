"""Time and memory at ten times the rows, and over many refits."""

import functools
import warnings

import numpy as np

import pgm

from . import bench_latent
from .bench_discriminative import noisy_surface
from .bench_logistic import correlated
from .bench_naive_bayes import gaussian_classes
from .bench_networks import leaf_queries
from .harness import Figures, benchmark, megabytes, reading, settled_memory, timed


def fitting(model, *data):
    return lambda: model.fit(*data)


def bayes_predictions(n_rows):
    X, y = gaussian_classes(n_rows)
    return functools.partial(pgm.GaussianNB(method="mle").fit(X, y).predict_proba, X)


def queries(n_rows):
    network, frame = leaf_queries("alarm", n_rows)
    return lambda: network.predict_proba(frame, target="LVFAILURE")


# Each workload's rows, and a function from a number of rows to the call that is timed.
WORKLOADS = {
    "Gaussian NB fit": (1_000_000, lambda n: fitting(pgm.GaussianNB(method="mle"), *gaussian_classes(n))),
    "Gaussian NB `predict_proba`": (1_000_000, bayes_predictions),
    "Logistic MLE": (500_000, lambda n: fitting(pgm.LogisticRegression(method="mle"), *correlated(n, 50))),
    "Logistic posterior": (5000, lambda n: fitting(pgm.LogisticRegression(method="mcmc"), *correlated(n, 25))),
    "Mixture EM": (200_000, lambda n: fitting(*bench_latent.mixture_em_problem(n)[:2])),
    "Mixture posterior": (2000, lambda n: fitting(*bench_latent.mixture_posterior_problem(n))),
    "HMM EM, one sequence": (200_000, lambda n: fitting(*bench_latent.hmm_em_problem(n)[:2])),
    "HMM posterior": (1000, lambda n: fitting(*bench_latent.hmm_posterior_problem(n))),
    "Network query, alarm": (20_000, queries),
    "Exact tree, depth 10": (200_000, lambda n: fitting(pgm.DecisionTreeClassifier(max_depth=10), *noisy_surface(n))),
    "Exact tree, in full": (200_000, lambda n: fitting(pgm.DecisionTreeClassifier(), *noisy_surface(n))),
}


@reading("networks")
def ten_times_the_rows():
    warnings.simplefilter("ignore", pgm.ConvergenceWarning)  # EM is held to a number of iterations
    for name, (n_rows, prepare) in WORKLOADS.items():
        small, large = (
            timed(prepare(n), repeats)._replace(value=None) for n, repeats in ((n_rows, 3), (10 * n_rows, 1))
        )
        figures = {
            "Workload": name,
            "Rows": f"{n_rows:,}",
            "Warm, s": f"{small.warm:.3g}",
            "At 10x, s": f"{large.warm:.3g}",
            "Factor": f"{large.warm / small.warm:.1f}",
            "Peak MB": megabytes(small.memory),
            "At 10x, MB": megabytes(large.memory),
        }
        yield Figures("growth", figures)


@benchmark
def refits():
    """Each fit has another number of rows, from 300 to 499, and is followed by a prediction."""
    warnings.simplefilter("ignore", pgm.ConvergenceWarning)
    X, y = correlated(500, 3)
    short = pgm.MCMC(num_samples=50, num_warmup=50)
    models = {
        "`NaiveBayes` by MCMC": (pgm.NaiveBayes(method=short), X, y),
        "`LogisticRegression` by MCMC": (pgm.LogisticRegression(method=short), X, y),
        "`LogisticRegression` by the generic solver": (pgm.LogisticRegression(method=pgm.MAP(solver="generic")), X, y),
        "`GaussianMixture` by MCMC": (pgm.GaussianMixture(2, method=short), X + 4 * y[:, None], None),
        "`HiddenMarkovModel`": (pgm.HiddenMarkovModel(2), X + 4 * y[:, None], None),
        "`DecisionTreeClassifier`": (pgm.DecisionTreeClassifier(), X, y),
    }
    for name, (model, own, labels) in models.items():
        memory = [settled_memory()]
        for sizes in np.split(np.arange(300, 500), [20]):
            for n in sizes:
                model.fit(own[:n], None if labels is None else labels[:n]).predict(own[:n])
            memory.append(settled_memory())
        first, rest = map(megabytes, np.diff(memory))
        yield Figures("refits", {"Workload": name, "MB added by 20 fits": first, "By 180 more": rest})
