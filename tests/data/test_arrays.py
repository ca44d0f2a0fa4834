import gzip
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from deepswarm_tf.errors import DataError, DataWarning, RunFolderError
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.sources import rows

RNG = np.random.default_rng(0)
X = RNG.integers(0, 256, (1000, 8, 8), np.uint8)
Y = np.arange(1000) % 4


def everything(part):
    return part.inputs(np.arange(len(part)))


@pytest.mark.parametrize(
    ("raw", "kind", "shape"),
    [
        ((), "flat", (1,)),
        ((40,), "flat", (40,)),
        ((8, 8), "image", (8, 8, 1)),
        ((8, 12, 3), "image", (8, 12, 3)),
        ((1, 8, 8), "image", (8, 8, 1)),
        ((100, 6), "signal", (100, 6)),
        ((1, 50), "signal", (50, 1)),
    ],
)
def test_shapes(problem_of, raw, kind, shape):
    x = RNG.normal(size=(20, *raw))
    problem = problem_of(x, Y[:20])
    assert (problem.kind, problem.shape, problem.raw_shape) == (kind, shape, raw)
    expected = x.astype(np.float32).reshape(20, *shape)
    for encoded in (everything(problem.train), problem.codec.encode(x), problem.codec.encode(expected)):
        np.testing.assert_array_equal(encoded, expected, strict=True)


def test_smooth_rows_are_a_signal_but_correlated_features_are_not(problem_of):
    walks = RNG.normal(size=(40, 64)).cumsum(axis=1)
    assert problem_of(walks, Y[:40]).shape == (64, 1)
    assert problem_of(walks, Y[:40], kind="flat").shape == (64,)
    assert problem_of(RNG.normal(size=(40, 1)) + 0.1 * RNG.normal(size=(40, 64)), Y[:40]).kind == "flat"


@pytest.mark.parametrize(
    ("labels", "task", "outputs"),
    [
        (Y * 10 - 5, "classification", 4),
        (Y.astype(float), "classification", 4),
        (Y > 1, "classification", 2),
        (np.array(list("abcd"))[Y], "classification", 4),
        (Y[:, None], "classification", 4),
        (np.eye(4)[Y], "classification", 4),
        (np.arange(1000) % 50, "classification", 50),
        (RNG.integers(0, 2, (1000, 3)), "multilabel", 3),
        (RNG.normal(size=1000), "regression", 1),
        (RNG.integers(0, 10_000, (1000, 1)), "regression", 1),
        (RNG.normal(size=(1000, 2)), "regression", 2),
    ],
)
def test_labels_come_back_as_given(problem_of, labels, task, outputs):
    problem = problem_of(X, labels, X + 1, labels)
    assert (problem.task, problem.outputs) == (task, outputs)
    perfect = np.eye(outputs)[problem.test.labels] if task == "classification" else problem.test.labels
    codec = Codec.from_plain(problem.codec.to_plain())
    assert codec == problem.codec
    assert codec.decode(perfect).shape == labels.shape
    np.testing.assert_array_equal(codec.decode(perfect), labels.astype(np.float32) if task == "regression" else labels)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, Y[:5]), "1,000 examples but 5 labels"),
        ((X,), "no labels"),
        ((X[:0], Y[:0]), "empty"),
        ((X[:4], Y[:4]), "at least 6"),
        ((X, Y * 0), "two classes"),
        ((X, np.arange(1000) % 40 + 18), "--task"),
        ((X, np.where(Y == 0, np.nan, Y)), "missing or infinite at index 0, 4"),
        ((X, ["a", None] * 500), "missing or infinite at index 1, 3"),
        ((np.where(np.arange(1000)[:, None, None] == 7, np.nan, X), Y), "index 7 holds NaN"),
        (([X[0], X[1, :2, :3], X[2]], [0, 1, 0]), "differ in shape"),
        ((np.zeros((10, 3, 32, 32)), Y[:10]), "channels first"),
        ((X, Y, X[:, :4], Y), "test examples have shape 4×8"),
        ((X, Y, X, Y + 1), "training data lacks: 4"),
        (("fashon-mnist",), "Did you mean 'fashion-mnist'"),
    ],
)
def test_mistakes_are_named(problem_of, data, message):
    with pytest.raises(DataError, match=message):
        problem_of(*data)


def test_gaps_in_flat_arrays_are_filled_and_flagged(problem_of):
    x = RNG.normal(size=(50, 3))
    x[::5, 1] = np.nan
    problem = problem_of(x, Y[:50], x + 1, Y[:50])
    assert np.isfinite(everything(problem.train)).all()
    assert everything(problem.train)[:, 2].sum() == 10
    np.testing.assert_array_equal(problem.codec.encode(x + 1), everything(problem.test))


def test_npz_and_idx_files_give_what_arrays_give(problem_of, tmp_path):
    arrays = {"x_train": X[:900], "y_train": Y[:900], "x_test": X[900:], "y_test": Y[900:]}
    np.savez(tmp_path / "data.npz", **arrays)
    (tmp_path / "idx").mkdir()
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
    for name, array in zip(names, arrays.values(), strict=True):
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()
        (tmp_path / "idx" / f"{name}-ubyte.gz").write_bytes(gzip.compress(content))
    expected = problem_of(*arrays.values())
    for path in (tmp_path / "data.npz", tmp_path / "idx"):
        problem = problem_of(path)
        assert (problem.fingerprint, problem.location) == (expected.fingerprint, str(path))
        np.testing.assert_array_equal(everything(problem.test)[..., 0], X[900:])
        np.testing.assert_array_equal(problem.validation.labels, expected.validation.labels)
    assert len(problem_of(X[:900], Y[:900], test=str(tmp_path / "data.npz")).test) == 100
    for name in ("data.npz", "idx", "idx/t10k-images-idx3-ubyte.gz"):
        np.testing.assert_array_equal(expected.codec.encode(tmp_path / name), everything(expected.test))
    assert not (tmp_path / "cache").exists()
    (tmp_path / "idx" / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(content)[:-9])
    with pytest.raises(DataError, match="cannot be read as an idx file"):
        problem_of(tmp_path / "idx")


def test_a_saved_split_outlives_the_seed_and_refuses_other_data(problem_of, tmp_path):
    first = problem_of(X, Y)
    first.save(tmp_path)
    again = problem_of(X, Y, seed=1, saved=tmp_path)
    np.testing.assert_array_equal(everything(again.validation), everything(first.validation))
    assert again.describe() == first.describe()
    assert not np.array_equal(everything(problem_of(X, Y, seed=1).validation), everything(first.validation))
    for other in ((X[::-1], Y), (X, Y[::-1])):
        with pytest.raises(DataError, match="not the data"):
            problem_of(*other, saved=tmp_path)
    (tmp_path / "split.npz").write_bytes(b"")
    with pytest.raises(RunFolderError, match="damaged"):
        problem_of(X, Y, saved=tmp_path)


def test_test_data_decides_nothing(problem_of):
    alone, tested = problem_of(X, Y), problem_of(X, Y, X[:500], Y[:500] * 0)
    assert (alone.fingerprint, alone.codec, alone.metric) == (tested.fingerprint, tested.codec, tested.metric)
    np.testing.assert_array_equal(alone.split.train, tested.split.train)


@pytest.mark.parametrize("mapped_bytes", [1000, 1 << 20])
def test_files_pickle_as_their_path_and_outlive_deletion(problem_of, tmp_path, monkeypatch, mapped_bytes):
    monkeypatch.setattr(rows, "MAPPED_BYTES", mapped_bytes)
    x = RNG.normal(size=(1010, 16, 16))
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data" / "x.npy", x)
    problem = problem_of(np.load(tmp_path / "data" / "x.npy", mmap_mode="r")[10:], Y)
    expected = x[10:][problem.split.train, ..., None].astype(np.float32)
    small, whole = pickle.dumps(problem), pickle.dumps(problem.in_memory())
    assert len(small) < x.nbytes / 20 and len(whole) < x.nbytes * 1.1
    np.testing.assert_array_equal(everything(pickle.loads(small).train), expected)
    shutil.rmtree(tmp_path / "data")
    for copy in (problem, pickle.loads(whole), pickle.loads(pickle.dumps(problem))):
        np.testing.assert_array_equal(everything(copy.train), expected)


def test_a_large_npz_is_unpacked_to_the_cache(problem_of, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAPPED_BYTES", 20_000)
    np.savez_compressed(tmp_path / "data.npz", x_train=X, y_train=Y)
    assert problem_of(tmp_path / "data.npz").fingerprint == problem_of(X, Y).fingerprint
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_arrays_need_no_heavy_library():
    script = (
        "import sys, numpy; from deepswarm_tf import data; from deepswarm_tf.settings.schema import DataSettings;"
        "data.prepare(data.Dataset(numpy.eye(9), [0, 1, 2] * 3), DataSettings(), seed=0, cache=None);"
        "print(*{'pandas', 'sklearn', 'scipy', 'PIL', 'keras', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize("shape", [(3,), (40, 2)])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_large_offset_is_taken_off_before_rounding(problem_of, shape, dtype):
    small = RNG.integers(0, 50, (1000, *shape))
    x = (small + 1_700_000_000).astype(dtype)
    problem = problem_of(x[:900], Y[:900], x[900:], Y[900:], kind="flat" if len(shape) == 1 else "signal")
    assert problem.test_copies < 5
    assert np.ptp(problem.codec.encode(x) - small, axis=0).max() == 0


PIXELS = RNG.integers(0, 256, (1000, 8, 8))
SCALES = {"0 to 255": PIXELS, "0 to 1": PIXELS / 255, "-1 to 1": PIXELS / 127.5 - 1, "0 to 16": PIXELS // 16}


@pytest.mark.parametrize(("trained", "given"), [(a, b) for a in SCALES for b in SCALES if a != b])
def test_pixels_on_another_scale_are_refused(problem_of, trained, given):
    codec = problem_of(SCALES[trained], Y).codec
    assert codec.encode(SCALES[trained][0]).shape == (1, 8, 8, 1)
    with pytest.raises(DataError, match="have pixels"):
        codec.encode(SCALES[given])


def test_one_centred_image_is_refused_and_one_dark_image_is_not(problem_of):
    codec = problem_of(PIXELS, Y).codec
    assert codec.encode(PIXELS[0] // 20).max() < 13
    with pytest.raises(DataError, match="no negative pixels"):
        codec.encode((PIXELS[0] - 128) / 70)


def test_far_out_features_and_signals_in_another_unit_are_named(problem_of):
    x = RNG.normal(size=(1000, 3))
    with pytest.warns(DataWarning, match="2 of 3 examples .* feature 1"):
        problem_of(x, Y).codec.encode([[0, 50, 0], [0, 0, 0], [0, -50, 0]])
    waves = RNG.normal(size=(1000, 50, 1))
    with pytest.warns(DataWarning, match="Check their unit"):
        problem_of(waves, Y).codec.encode(waves / 1000)


def test_a_full_disk_while_caching_is_named(problem_of, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(rows, "MAPPED_BYTES", 20_000)
    monkeypatch.setattr("os.fsync", full)
    np.savez(tmp_path / "data.npz", x_train=X, y_train=Y)
    with pytest.raises(RunFolderError, match=r"No space left.*Free some space"):
        problem_of(tmp_path / "data.npz")
