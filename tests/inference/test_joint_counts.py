"""Categorical columns that are counted together give each one's own counts."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgm.inference import Categorical
from pgm.inference.families.categorical import counted_together


@given(st.integers(0, 2**31), st.lists(st.tuples(st.sampled_from([1, 2, 4, 11, 200]), st.booleans()), max_size=9))
def test_the_counts_are_those_of_each_column(seed, columns):
    rng = np.random.default_rng(seed)
    shares = rng.random((3, 50))
    values = [np.where(gappy & (rng.random(50) < 0.3), np.nan, rng.integers(n, size=50)) for n, gappy in columns]
    cells = [(n, Categorical(n).cells(x[:, None])) for (n, _), x in zip(columns, values, strict=True)]
    for (n, _), x, (found,) in zip(columns, values, counted_together(cells, shares), strict=True):
        np.testing.assert_allclose(found, shares @ (x[:, None] == np.arange(n)))
