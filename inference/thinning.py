"""How many sweeps a Gibbs sampler makes for each draw that it keeps."""

import numpy as np

_MOST_SWEEPS = 16  # for each kept draw


def sweeps_a_draw(draws: np.ndarray) -> int:
    """Enough to bring the largest autocorrelation from one draw to the next down to about 0.3."""
    centred = draws - draws.mean((0, 1))
    variance, lag = (centred**2).mean((0, 1)) + 1e-20, 3
    correlation = ((centred[:, lag:] * centred[:, :-lag]).mean((0, 1)) / variance).max().clip(1e-3, 0.999)
    return int(np.clip(np.ceil(lag * np.log(0.3) / np.log(correlation)), 1, _MOST_SWEEPS))
