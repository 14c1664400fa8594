"""Alignment, on draws whose true names are known and then shuffled."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgm.inference.groups.relabel import _match


@given(st.integers(0, 10_000), st.integers(2, 5), st.integers(1, 12), st.booleans())
def test_one_telling_coordinate_among_noisy_ones_recovers_the_names(seed, size, width, shuffled):
    rng = np.random.default_rng(seed)
    position = rng.normal(size=(200, size, width)) * rng.lognormal(0, 2, (size, width))
    position[..., rng.integers(width)] = rng.normal(20 * rng.permutation(size), size=(200, size))
    true = rng.permuted(np.tile(np.arange(size), (200, 1)), axis=1) if shuffled else np.tile(np.arange(size), (200, 1))
    found = np.take_along_axis(true, _match(np.take_along_axis(position, true[..., None], 1)), 1)
    assert (found == found[0]).all()
