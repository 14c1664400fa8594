import contextlib
import io
import json
import pickle
import sys
import tracemalloc
import zipfile

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpyro.distributions import constraints, transforms

import pgm
from pgm.inference import Result
from pgm.io.archive import FORMAT_VERSION
from pgm.io.codec import decode, encode
from tests.contract.cases import mixed_table
from tests.contract.saved_states import Shifted
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
SAVED, OLD = (FIXTURES / f"format-{version}" / "NaiveBayes-map.npz" for version in (FORMAT_VERSION, 1))


def round_trip(value):
    arrays = {}
    return decode(json.loads(json.dumps(encode(value, arrays), allow_nan=False)), arrays)


def edited(tmp_path, old, new, source=SAVED):
    with np.load(source) as file:
        arrays = dict(file)
    text = arrays["document"].tobytes().decode()
    assert old in text
    np.savez(tmp_path / "edited.npz", **arrays | {"document": np.frombuffer(text.replace(old, new).encode(), np.uint8)})
    return tmp_path / "edited.npz"


PRIORS = {
    "StudentT": lambda: dist.StudentT(3, 1, 2).expand([2]).to_event(1),
    "InverseGamma": lambda: dist.InverseGamma(2, 3),
    "Uniform": lambda: dist.Uniform(-1, 2),
    "truncated": lambda: dist.TruncatedNormal(0, 1, low=0.5),
    "doubly truncated": lambda: dist.TruncatedCauchy(0, 1, low=0, high=3),
    "flat": lambda: dist.ImproperUniform(constraints.greater_than(1.0), (), (2,)),
    "flat and ordered": lambda: dist.ImproperUniform(constraints.ordered_vector, (), (2,)),
    "multivariate": lambda: dist.MultivariateNormal(np.ones(2), precision_matrix=np.array([[2.0, 1], [1, 2]])),
    "LKJ": lambda: dist.LKJ(2, 3.0),
    "Wishart": lambda: dist.Wishart(4.0, np.eye(2)),
    "zero sum": lambda: dist.ZeroSumNormal(2.0, (3,)),
    "mixture": lambda: dist.MixtureSameFamily(
        dist.Categorical(np.array([0.3, 0.7])), dist.Normal(0, np.array([0.1, 5]))
    ),
    "transformed": lambda: dist.TransformedDistribution(
        dist.Beta(2, 3), [transforms.AffineTransform(1, 2), transforms.ExpTransform()]
    ),
}


@pytest.mark.parametrize("make", PRIORS.values(), ids=PRIORS)
def test_a_numpyro_prior_keeps_its_density(make):
    with jax.enable_x64(True):
        prior = make()
        transform = transforms.biject_to(prior.support)
        value = transform(np.full(transform.inverse_shape(prior.shape()), 0.1))
        copy = round_trip(prior)
        assert type(copy) is type(prior) and copy.shape() == prior.shape()
        np.testing.assert_allclose(copy.log_prob(value), prior.log_prob(value), rtol=1e-12)


scalars = (
    some.none()
    | some.booleans()
    | some.integers()
    | some.floats(allow_nan=False)
    | some.text()
    | some.binary()
    | some.dates()
)


@given(
    some.recursive(
        scalars, lambda inner: some.lists(inner) | some.tuples(inner) | some.dictionaries(scalars, inner), max_leaves=8
    )
)
def test_plain_values_keep_their_value_and_type(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
def test_a_generator_goes_on_where_it_was(kind):
    rng = kind(3)
    assert round_trip(rng).random() == rng.random()


def test_beliefs_and_settings_come_back_equal(tmp_path):
    model = pgm.NaiveBayes(beliefs=[pgm.Between("mass", 1, 2, given="bee")], method=pgm.MAP(tol=1e-3)).fit(
        *mixed_table()
    )
    model.save(tmp_path / "no_suffix")
    assert pgm.load(tmp_path / "no_suffix").get_params() == model.get_params()


def test_a_saved_model_holds_no_training_rows(tmp_path):
    for n_rows in (60, 6000):
        pgm.LogisticRegression(missing="indicator").fit(*mixed_table(n_rows)).save(tmp_path / str(n_rows))
    assert (tmp_path / "6000").stat().st_size < (tmp_path / "60").stat().st_size + 200


@given(some.floats(0, 0.999))
def test_a_truncated_file_is_refused(tmp_path_factory, share):
    path, whole = tmp_path_factory.mktemp("cut") / "model.npz", SAVED.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(pgm.InputError, match="model.npz is not a saved pgm model, or it is truncated"):
        pgm.load(path)


@given(some.floats(0, 0.999))
def test_a_flipped_byte_is_refused_or_harmless(tmp_path_factory, share):
    path, damaged, (X, _) = tmp_path_factory.mktemp("flip") / "model.npz", bytearray(SAVED.read_bytes()), mixed_table()
    damaged[int(share * len(damaged))] ^= 0x10
    path.write_bytes(damaged)
    try:
        model = pgm.load(path)
    except pgm.InputError as error:
        assert "model.npz" in str(error)
    else:
        np.testing.assert_array_equal(model.predict_proba(X), pgm.load(SAVED).predict_proba(X))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": ', '"version": 99, "was": ', "format version 99.*Upgrade pgm"),
        ('"pgm.NaiveBayes"', '"pgm.FutureModel"', "needs the class 'FutureModel'"),
        ('"pgm.Between"', '"user.Mine"', "Define or import it"),
        ('"pgm.Between"', '"builtins.print"', "not defined"),
        ('"pgm.Between"', '"constraint.is_dependent"', "not a valid saved pgm model"),
        ('"array_1"', '"array_x"', "not a valid saved pgm model"),
    ],
)
@pytest.mark.parametrize("source", [OLD, SAVED], ids=["first format", "current format"])
def test_a_file_that_cannot_be_honoured_is_refused(tmp_path, source, old, new, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.load(edited(tmp_path, old, new, source))


@pytest.mark.parametrize("name", ["pgm.Model", "pgm.Schema", "pgm.Fit", "pgm.Belief"])
def test_a_file_cannot_name_a_class_that_is_in_no_table(tmp_path, name):
    with pytest.raises(pgm.InputError, match="not defined"):
        pgm.load(edited(tmp_path, "pgm.Between", name))


@pytest.mark.parametrize("kind", [dist.VonMises, dist.TruncatedNormal, Shifted])
def test_a_distribution_is_a_value_before_it_has_arguments(kind):
    assert round_trip(kind) is kind


@pytest.mark.parametrize("value", [dict, print, pgm.MAP, Result({}, {})], ids=str)
def test_other_classes_functions_and_private_records_cannot_be_saved(value):
    with pytest.raises(pgm.InputError, match="cannot be saved"):
        encode(value, {})


def test_a_subclass_of_an_estimator_comes_back_as_itself(tmp_path):
    class Mine(pgm.GaussianNB):
        pass

    Mine().fit([[0], [1], [5], [6]], list("aabb")).save(tmp_path / "model.npz")
    loaded = pgm.load(tmp_path / "model.npz")
    assert type(loaded) is Mine and loaded.predict([[5.5]]).tolist() == ["b"]


def test_foreign_files_are_refused_without_unpickling_or_allocating(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(pgm.GaussianNB()))
    np.savez(tmp_path / "objects.npz", document=np.array([{}], dtype=object))
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("document.npy", claiming((10**12,)))
    for name, cause in (("pickle", "BadZipFile"), ("objects.npz", "allow_pickle"), ("huge.npz", "claims more data")):
        with pytest.raises(pgm.InputError, match=cause):
            pgm.load(tmp_path / name)


def test_a_save_that_fails_midway_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    model, path = pgm.load(SAVED), tmp_path / "model.npz"
    path.write_text("old")
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.npz", "old")]
    with pytest.raises(pgm.InputError, match="folder does not exist"):
        model.save(tmp_path / "nowhere" / "model.npz")


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    return content.getvalue()


def document(content, version=FORMAT_VERSION):
    text = f'{{"format": "pgm", "version": {version}, "content": {content}}}'
    return npy(np.frombuffer(text.encode(), np.uint8))


def holding(state):
    return document(f'{{"estimator": "pgm.GaussianNB", "arguments": {{"named": {{}}}}, "draws": {state}}}')


def numpyro_object(name, **arguments):
    return holding(json.dumps({"class": f"numpyro.{name}", "arguments": arguments}))


OUTSIZE = {
    "a deflated bomb": (lambda: {"a": npy(np.zeros(10**6))}, zipfile.ZIP_DEFLATED, "claims far more data"),
    "a bzip2 bomb": (lambda: {"a": npy(np.zeros(10**5))}, zipfile.ZIP_BZIP2, "compressed in a way"),
    "a vast empty array": (lambda: {"a": claiming((10**12, 0))}, 0, "claims more data"),
    "negative lengths": (lambda: {"a": claiming((-(10**6), 10**6))}, 0, "claims more data"),
    "deep JSON": (lambda: {"document": document("[" * 10**5 + "]" * 10**5)}, 0, "RecursionError"),
    "JSON too deep to decode": (lambda: {"document": holding("[" * 700 + "]" * 700)}, 0, "valid|damaged"),
    "a newer layout": (lambda: {"document": document("0", 99), "a": b"new"}, 0, "version 99.*Upgrade pgm"),
    "a vast dimension": (lambda: {"document": numpyro_object("LKJCholesky", dimension=10**9)}, 0, "claims far more"),
    "a vast shape": (
        lambda: {"document": numpyro_object("ZeroSumNormal", scale=1, event_shape={"tuple": [10**6, 10**6]})},
        0,
        "claims far more",
    ),
    "a vast broadcast": (
        lambda: {
            "document": numpyro_object("Beta", concentration1={"array": "a"}, concentration0={"array": "b"}),
            "a": npy(np.ones((10**5, 1), bool)),
            "b": npy(np.ones(10**5, bool)),
        },
        0,
        "claims far more",
    ),
    "one array many times": (
        lambda: {"document": holding('[{"array": "a"}, {"array": "a"}]'), "a": npy(np.ones(3))},
        0,
        "KeyError",
    ),
    "an array as a tuple": (
        lambda: {"document": holding('{"tuple": {"array": "a"}}'), "a": claiming((10**8, 0))},
        0,
        "cannot be made of",
    ),
}


@pytest.mark.parametrize(("members", "compression", "message"), OUTSIZE.values(), ids=OUTSIZE)
def test_a_small_file_cannot_ask_for_much_memory(tmp_path, members, compression, message):
    with zipfile.ZipFile(tmp_path / "model.npz", "w", compression) as archive:
        for name, content in ({"document": holding("0")} | members()).items():
            archive.writestr(f"{name}.npy", content)
    tracemalloc.start()
    try:
        with pytest.raises(pgm.InputError, match=message):
            pgm.load(tmp_path / "model.npz")
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.long
@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
@pytest.mark.parametrize("name", ["bayes-ignored", "mixture-full"])
def test_no_array_of_a_model_can_make_loading_allocate_much(tmp_path, name, version):
    members = dict(np.load(FIXTURES / f"format-{version}" / "states" / f"{name}.npz"))
    for key in members.keys() - {"document"}:
        np.savez(tmp_path / "model.npz", **members | {key: np.empty((10**8, 0), members[key].dtype)})
        tracemalloc.start()
        with contextlib.suppress(pgm.InputError):
            pgm.load(tmp_path / "model.npz")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5e6, key


def test_loading_runs_nothing_that_a_file_names(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "pickled.npz", **dict(np.load(SAVED)) | {"array_0": np.array([Trap()])})
    with pytest.raises(pgm.InputError, match="allow_pickle"):
        pgm.load(tmp_path / "pickled.npz")
    with pytest.raises(pgm.InputError, match="not defined"):
        pgm.load(edited(tmp_path, '"pgm.Between"', '"this.s"'))
    assert not (tmp_path / "ran").exists() and "this" not in sys.modules


def test_a_model_that_numpy_compressed_still_opens(tmp_path):
    np.savez_compressed(tmp_path / "small.npz", **dict(np.load(SAVED)))
    X, _ = mixed_table()
    np.testing.assert_array_equal(pgm.load(tmp_path / "small.npz").predict_proba(X), pgm.load(SAVED).predict_proba(X))


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "model.npz").write_text("kept")
    path.chmod(0o444)
    with pytest.raises(pgm.InputError, match="it is read-only"):
        pgm.load(SAVED).save(path)
    assert path.read_text() == "kept"
