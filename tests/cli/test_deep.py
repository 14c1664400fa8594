"""The deep generative classifier from a file with few labels to predictions, samples and pictures."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm
from tests.cli.running import refusal, run

FIT = "fit deep-generative bars.csv --target kind --set hidden_layer_sizes=16 --set num_steps=1000 --seed 0 -o m.npz"


@pytest.mark.long
def test_pictures_with_few_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, kind = np.random.default_rng(0), np.arange(200) % 2
    shapes = np.array([np.repeat([0, 1, 1, 0], 4), np.tile([0, 1, 1, 0], 4)])
    X = pd.DataFrame((shapes[kind] ^ (rng.random((200, 16)) < 0.03)).astype(int)).add_prefix("p")
    labels = np.array(["<flat>", "tall"], object)[kind]
    X.assign(kind=np.where(X.index < 6, labels, None)).to_csv("bars.csv", index=False)
    assert "by SVI: converged" in run(f"{FIT} --family bernoulli").out
    table = run("predict m.npz bars.csv").table
    assert (table["prediction"] == labels).mean() > 0.97
    assert_allclose(table.iloc[:, 1:], pgm.load("m.npz").predict_proba(X), atol=1e-9)
    drawn = run("sample m.npz -n 200 --given tall").table
    assert set(drawn.pop("kind")) == {"tall"}
    assert_allclose(drawn.mean(), shapes[1], atol=0.25)

    for flag, n_pictures in (("--image-shape 4,4", 4), ("--force", 2)):
        run(f"report m.npz bars.csv {flag}")
        page = Path("report.html").read_text()
        assert re.findall("<h2>(.*?)</h2>", page)[:4] == ["Converged", "Training", "Samples", "Reconstructions"]
        assert page.count("<img") == n_pictures and "<flat>" not in page and "<flat>" in html.unescape(page)
    assert "--image-shape is (4, 5), which makes 20 pixels" in refusal(
        "report m.npz bars.csv --image-shape 4x5 --force"
    )
    assert "takes only --method svi" in refusal("fit deep-generative bars.csv --target kind --method mcmc -o new.npz")
    assert "gives no intervals" in refusal("predict m.npz bars.csv --interval 0.9")
    with pytest.raises(pgm.InputError, match="image_shape applies to a DeepGenerativeClassifier"):
        pgm.report(pgm.GaussianNB().fit(X, kind), X, kind, image_shape=(4, 4))
