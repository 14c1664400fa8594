"""Reference data, and the checks that many tests share."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density

from pgm.io.arviz import chain_statistics

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PGM_DATA", ROOT.parent / "shared" / "data"))


def data_path(name):
    if not (DATA / name).exists():
        (pytest.fail if os.environ.get("PGM_REQUIRE_DATA") else pytest.skip)(f"no reference data at {DATA / name}")
    return DATA / name


def table(name, target=None):
    """A reference table as X and y. The target is its last column unless named."""
    frame = pd.read_csv(data_path(name), na_values="?")
    y = frame.pop(target or frame.columns[-1])
    return frame, y


def penguins():
    return table("classic/penguins.csv", "species")


def posteriordb(name):
    return json.loads(data_path("posteriordb/reference.json").read_text())[name]


def assert_moments(draws, mean, sd, reference_error=0.0):
    """Draws of shape (chain, draw, ...) have this mean and sd, within 4.5 Monte Carlo errors.

    ``reference_error`` is the Monte Carlo error of the reference's mean, if it came from a sampler.
    """
    draws = np.reshape(draws, (*draws.shape[:2], -1))
    mean, sd, reference_error = np.ravel(mean), np.ravel(sd), np.ravel(reference_error)
    squares = (draws - draws.mean((0, 1))) ** 2
    for found, expected, error in (
        (draws.mean((0, 1)), mean, chain_statistics(draws)["mcse_mean"]),
        (draws.std((0, 1)), sd, chain_statistics(squares)["mcse_mean"] / 2 / draws.std((0, 1))),
    ):
        np.testing.assert_array_less(np.abs(found - expected), 4.5 * np.hypot(error, reference_error))


def assert_same_posterior(first, second):
    """Two samplers' draws of one site agree in mean and sd."""
    second = np.reshape(second, (*second.shape[:2], -1))
    spread = chain_statistics((second - second.mean((0, 1))) ** 2)["mcse_mean"] / 2 / second.std((0, 1))
    error = np.maximum(chain_statistics(second)["mcse_mean"], spread)
    assert_moments(first, second.mean((0, 1)), second.std((0, 1)), error)


def log_joint(program, values):
    """NumPyro's own log density of a bound program."""
    with jax.enable_x64(True):
        return float(log_density(program, (), {}, values)[0])


@contextlib.contextmanager
def counting_compilations():
    """A list that gains an entry for each kernel that JAX lowers, even if its cache has the result."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def python_calls(run):
    """How many Python functions ``run`` calls, in its own thread and in those that it starts."""
    calls = itertools.count()

    def count(frame, event, argument):
        if event == "call":
            next(calls)

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        run()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return next(calls)


def run_python(*arguments, cwd=None):
    """The standard output of a fresh interpreter that imports this checkout."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
