import gzip
import hashlib
import itertools
import os
import threading
from pathlib import Path

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from keras.src.utils import file_utils

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources import named, streams
from deepswarm_tf.sources.dataset import Dataset

X = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
Y = np.arange(50) % 3


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 7

    def __getitem__(self, index):
        return X[8 * index : 8 * index + 8], Y[8 * index : 8 * index + 8]


def refilling_one_buffer():
    buffer = np.empty(6, np.float32)
    for x, y in zip(X, Y, strict=True):
        buffer[:] = x
        yield buffer, y


def pairs(x, y):
    return sorted(zip(x.tolist(), y.tolist(), strict=True))


@pytest.mark.parametrize(
    "make",
    [
        Batches,
        refilling_one_buffer,
        lambda: zip(X, np.eye(3)[Y], strict=True),
        lambda: tf.data.Dataset.from_tensor_slices((X, Y)),
        lambda: tf.data.Dataset.from_tensor_slices((X, np.eye(3)[Y])).batch(8),
    ],
)
@pytest.mark.parametrize("in_memory_bytes", [100, 1 << 20])
def test_every_stream_gives_its_examples(problem_of, monkeypatch, make, in_memory_bytes):
    monkeypatch.setattr("deepswarm_tf.sources.rows.IN_MEMORY_BYTES", in_memory_bytes)
    dataset = Dataset(make())
    for train in (problem_of(dataset).train, problem_of(dataset).train):
        assert pairs(train.inputs(np.arange(50)), train.labels) == pairs(X, Y)


def test_a_one_hot_label_as_long_as_the_image_is_not_a_batch(problem_of):
    images = np.tile(X[:, None], (1, 6, 1))
    problem = problem_of(zip(images, np.eye(6)[np.arange(50) % 6], strict=True))
    assert (problem.shape, problem.outputs) == ((6, 6, 1), 6)


def test_text_labels_and_predicting_from_a_stream(problem_of):
    stream = tf.data.Dataset.from_tensor_slices((X, ["é", "b"] * 25))
    codec = problem_of(stream.batch(8)).codec
    assert codec.classes == ["b", "é"]
    for inputs in (stream, stream.batch(8), Batches()):
        np.testing.assert_array_equal(codec.encode(inputs), X)


def test_a_stream_that_shuffles_is_the_same_data_each_time(problem_of):
    shuffled = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(50).batch(8)
    assert problem_of(shuffled).fingerprint == problem_of(shuffled).fingerprint


def test_an_endless_stream_needs_a_length(problem_of, monkeypatch):
    monkeypatch.setattr(streams, "PATIENCE_SECONDS", 0.05)
    for stream in (
        itertools.cycle(zip(X, Y, strict=True)),
        tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(8),
    ):
        with pytest.raises(DataError, match="length="):
            problem_of(stream)
        assert len(problem_of(stream, length=45).train) == 45


def test_a_name_goes_through_keras(problem_of, monkeypatch):
    monkeypatch.setattr(keras.datasets.fashion_mnist, "load_data", lambda: ((X, Y[:, None]), (-X[:9], Y[:9, None])))
    problem = problem_of("Fashion_MNIST")
    assert (problem.location, len(problem.train), len(problem.test)) == ("fashion-mnist", 50, 9)


def test_a_failed_or_hanging_download_points_to_data(problem_of, monkeypatch, tmp_path):
    def fail():
        raise Exception("URL fetch failure")

    released = threading.Event()
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(named, "STALL_SECONDS", 0.2)
    for load, cause in ((fail, "URL fetch failure"), (released.wait, "nothing arrived")):
        monkeypatch.setattr(keras.datasets.mnist, "load_data", load)
        with pytest.raises(DataError, match=f"{cause}.*--data"):
            problem_of("mnist")
    released.set()


def test_a_partial_download_is_fetched_again(monkeypatch, tmp_path):
    def fetch(origin, target, progress):
        header, size = (8, 1) if "labels" in origin else (16, 28 * 28)
        Path(target).write_bytes(gzip.compress(bytes(header + 5 * size)))

    partial = tmp_path / "datasets/fashion-mnist/train-images-idx3-ubyte.gz"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(b"cut short")
    monkeypatch.setattr(file_utils.config, "keras_home", lambda: str(tmp_path))
    monkeypatch.setattr(file_utils, "urlretrieve", fetch)
    monkeypatch.setattr(file_utils, "validate_file", lambda path, *_, **__: Path(path).read_bytes() != b"cut short")
    assert len(named.named_source("fashion-mnist").train.inputs) == 5


def test_a_download_is_watched_where_keras_puts_it_when_its_home_is_read_only(monkeypatch, tmp_path):
    is_folder = os.path.isdir
    monkeypatch.setattr(os.path, "isdir", lambda path: path != "/tmp" and is_folder(path))
    monkeypatch.setattr(named.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "unwritable"))
    monkeypatch.setattr(file_utils.config, "keras_home", lambda: os.environ["KERAS_HOME"])
    monkeypatch.setattr(file_utils, "urlretrieve", lambda origin, target, progress: Path(target).write_bytes(bytes(70)))
    keras.utils.get_file("mnist.npz", "unused")
    assert named._downloaded_bytes() == 70


def test_no_open_file_is_renamed_or_replaced_as_windows_forbids(monkeypatch, tmp_path):
    replace = Path.replace

    def replace_unless_open(source, target):
        assert not {str(source), str(target)} & {file.path for file in psutil.Process().open_files()}
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr("deepswarm_tf.sources.rows.IN_MEMORY_BYTES", 100)
    both = [streams.read_stream(Batches(), None, tmp_path, keep_order=True) for _ in range(2)]
    assert all(np.array_equal(each.inputs.take(slice(None)), X) for each in both)
    assert [path.name for path in tmp_path.iterdir()] == [f"stream-{hashlib.sha256(X).hexdigest()[:16]}.bin"]


def test_digits_need_no_download(problem_of):
    problem = problem_of("digits")
    assert (problem.shape, problem.outputs) == ((8, 8, 1), 10)
    assert len(problem.train) + len(problem.validation) + len(problem.test) == 1797
