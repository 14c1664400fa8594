"""The blocked factor of the group effects' precision, against dense linear algebra."""

import numpy as np
import pytest

import pgm
from pgm.inference.multilevel import cholesky
from pgm.inference.multilevel.cholesky import Factor, Pattern, Term


def terms_of(rng, indices, widths):
    codes = [np.unique(index, return_inverse=True)[1] for index in indices]
    return [Term(own, rng.normal(size=(q, len(own))), own.max() + 1) for own, q in zip(codes, widths, strict=True)]


def dense_design(term, n_outputs):
    """Shape (outputs, rows, levels * outputs * columns)."""
    levels = np.eye(term.n_levels)[term.level]
    return np.einsum("km,il,ai->kilma", np.eye(n_outputs), levels, term.values).reshape(n_outputs, len(levels), -1)


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_nested_and_crossed_terms_gives_the_dense_answers(seed, monkeypatch):
    rng, n_rows, n_outputs = np.random.default_rng(seed), 90, 1 + seed % 2
    monkeypatch.setattr(cholesky, "_DENSE", seed // 2 % 2 * 2)
    monkeypatch.setattr(cholesky, "_PIECE", 40)
    monkeypatch.setattr(cholesky, "_FEWEST_LEVELS", 3)
    pupil, item = rng.integers(24, size=n_rows), rng.integers(6, size=n_rows)
    choices = [pupil, pupil, pupil // 3, pupil // 12, item, item // 2, rng.integers(4, size=n_rows)]
    chosen = rng.permutation(len(choices))[: 1 + seed % 6]
    terms = terms_of(rng, [choices[i] for i in chosen], rng.integers(1, 4, len(chosen)))
    root = rng.normal(size=(n_outputs, n_outputs, n_rows))
    weights = np.einsum("kai,mai->kmi", root, root)
    Z = np.concatenate([dense_design(term, n_outputs) for term in terms], -1)
    precision = np.eye(Z.shape[-1]) + np.tensordot(Z, np.einsum("kmi,mib->kib", weights, Z), ((0, 1), (0, 1)))

    pattern = Pattern.of(terms, n_outputs)
    factor, slope = Factor.of(pattern, pattern.products(weights)), rng.normal(size=(n_outputs, n_rows))
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(precision)[1])
    solved = np.linalg.solve(precision, np.einsum("kia,ki->a", Z, slope))
    np.testing.assert_allclose(pattern.spread(factor.solve(pattern.gather(slope))), Z @ solved, atol=1e-9)
    variances = np.einsum("kia,mia->kmi", Z @ np.linalg.inv(precision), Z)
    np.testing.assert_allclose(pattern.row_variances(factor.selected_inverse()), variances, atol=1e-9)


def test_only_the_terms_that_cross_the_largest_nest_are_dense():
    rng = np.random.default_rng(0)
    pupil, item = rng.integers(1000, size=9000), rng.integers(700, size=9000)
    assert Pattern.of(terms_of(rng, [pupil // 10, pupil, pupil // 2], [1, 2, 1]), 1).n_crossed == 0
    assert Pattern.of(terms_of(rng, [pupil // 10, item, pupil, pupil // 2], [1] * 4), 1).n_crossed == 700
    assert Pattern.of(terms_of(rng, [pupil, item], [1, 3]), 1).n_crossed == len(set(pupil))


def test_a_dense_part_too_large_for_memory_is_refused_with_its_size():
    rows = np.arange(400_000)
    with pytest.raises(pgm.InputError, match=r"200,000 crossed group effects would take 640\.0 GB"):
        Pattern.of(terms_of(np.random.default_rng(0), [rows // 2, rows % 200_000], [1, 1]), 1)
