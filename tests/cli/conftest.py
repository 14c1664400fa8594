import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def birds(tmp_path, monkeypatch):
    """A small table, saved as birds.csv in an otherwise empty working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    big = np.arange(60) % 2
    frame = pd.DataFrame(
        {
            "mass": (10 + 3 * big + rng.normal(size=60)).round(2),
            "wing": (5 + big + rng.normal(size=60)).round(2),
            "eggs": rng.poisson(2 + 3 * big),
            "site": np.where(rng.random(60) < 0.2 + 0.6 * big, "coast", "hill"),
            "kind": np.where(big, "gull", "tern"),
        }
    )
    frame.to_csv("birds.csv", index=False)
    return frame
