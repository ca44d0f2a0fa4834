import json
import runpy

import keras
import numpy as np
import pytest

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.errors import RunFolderError, SearchError, SettingsError, UserError
from deepswarm_tf.model import export as exporting
from deepswarm_tf.model.export import export
from deepswarm_tf.settings.schema import DataSettings


def exporter(folder, model, x, y):
    problem = prepare(Dataset(x, y), DataSettings(), seed=0, cache=folder / "cache")
    model.save(folder / "best.keras")
    inputs, labels = problem.train.inputs(np.arange(len(x))), problem.train.labels
    return lambda form, to: export(folder / "best.keras", form, to, problem.codec, problem.metric, inputs, labels)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).integers(0, 256, (70, 8, 8), np.uint8)
    entry = keras.Input((8, 8))
    scaled = keras.layers.Normalization(mean=[127.0], variance=[5000.0])(keras.layers.Reshape((8, 8, 1))(entry))
    convolution = keras.layers.Conv2D(4, 3, padding="same", activation="relu")
    both = keras.layers.Average()([convolution(scaled), convolution(keras.ops.flip(scaled, axis=2))])
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.BatchNormalization()(both))
    model = keras.Model(entry, keras.layers.Dense(2, activation="softmax")(pooled))
    write = exporter(tmp_path_factory.mktemp("images"), model, x, ["cat", "señor"] * 35)
    write.model = model
    return write


@pytest.mark.parametrize("form", exporting.FORMATS)
def test_each_format_agrees_with_keras_and_has_its_labels(images, tmp_path, form):
    if form == "onnx":
        pytest.importorskip("onnxruntime")
    report = images(form, tmp_path)
    assert report.path == tmp_path / exporting.FORMATS[form]
    assert report.largest_difference < (0.03 if form == "litert-int8" else 1e-5)
    assert report.score == pytest.approx(report.keras_score, abs=0.1 if form == "litert-int8" else 0)
    assert report.bytes > 500
    assert report.latency_ms > 0 and f"One example takes {report.latency_ms:.3g} ms" in str(report)
    assert "On 70 validation examples: accuracy" in str(report)
    assert ("activations are int8" in report.note) == (form == "litert-int8")
    assert json.loads(report.labels_path.read_bytes())["classes"] == ["cat", "señor"]
    assert set(tmp_path.iterdir()) == {report.path, report.labels_path, tmp_path / "predict.py"}
    pixels = np.random.default_rng(1).integers(0, 256, (5, 8, 8), np.uint8)
    served = runpy.run_path(str(report.script_path))["predict_proba"](pixels)
    np.testing.assert_allclose(served, images.model(pixels), atol=0.03 if form == "litert-int8" else 1e-5)


def test_gelu_exports_to_onnx(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "gelu", kernel_initializer="ones")])
    assert exporter(tmp_path, model, x, x.sum(axis=1))("onnx", tmp_path / "gelu.onnx").largest_difference < 1e-5


def test_int8_keeps_a_small_feature_beside_a_large_one(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32) * [0.01, 1000]
    dense = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Normalization(mean=[0, 0], variance=[1e-4, 1e6]), dense])
    report = exporter(tmp_path, model, x, (x / [0.01, 1000]).sum(axis=1))("litert-int8", tmp_path / "small.tflite")
    assert report.score < 0.05
    assert "stay float32" in report.note


@pytest.fixture
def quick_writer(monkeypatch):
    def use(error):
        def write(model, path, x):
            path.write_bytes(b"model")
            return np.asarray(model(x)) + error

        monkeypatch.setitem(exporting._WRITERS, "litert", write)
        monkeypatch.setattr(exporting, "litert_ms", lambda *_: 1.0)

    return use


def test_only_an_untouched_export_is_replaced(images, tmp_path, quick_writer):
    quick_writer(error=0)
    path = tmp_path / "m.tflite"
    assert images("litert", path) == images("litert", path)
    path.write_bytes(b"mine")
    with pytest.raises(RunFolderError, match="Move it"):
        images("litert", path)
    assert path.read_bytes() == b"mine"


def test_each_export_in_a_folder_keeps_its_own_script(images, tmp_path, quick_writer):
    quick_writer(error=0)
    first, second = images("litert", tmp_path / "a.tflite"), images("litert", tmp_path / "b.tflite")
    assert "use predict.py." in str(first) and "use predict_b_tflite.py (predict.py there is" in str(second)
    assert [runpy.run_path(str(each.script_path))["MODEL_FILE"] for each in (first, second)] == ["a.tflite", "b.tflite"]
    first.script_path.unlink()
    assert images("litert", tmp_path / "b.tflite").script_path == second.script_path


def test_a_script_that_the_user_wrote_or_edited_stays(images, tmp_path, quick_writer):
    quick_writer(error=0)
    (tmp_path / "predict.py").write_text("mine")
    script = images("litert", tmp_path).script_path
    script.write_text(edited := script.read_text("utf-8") + "# mine\n", "utf-8")
    with pytest.raises(RunFolderError, match="Move one"):
        images("litert", tmp_path)
    assert (tmp_path / "predict.py").read_text() == "mine" and script.read_text("utf-8") == edited


def test_an_export_that_disagrees_is_not_kept(images, tmp_path, quick_writer):
    quick_writer(error=0.2)
    with pytest.raises(SearchError, match="differs"):
        images("litert", tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_unknown_format_or_a_missing_extra_is_named(images, tmp_path, monkeypatch):
    with pytest.raises(SettingsError, match="'onnx'"):
        images("onx", tmp_path)
    monkeypatch.setattr(exporting, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install tf2onnx"):
        images("onnx", tmp_path)
