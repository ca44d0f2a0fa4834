"""What a user is told and given is true: rates, units, limits, and a folder that holds none of their examples."""

import json
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pandas as pd
import pytest
from fakes import images
from PIL import Image
from scipy.special import expit

import deepswarm_tf
from deepswarm_tf.model.litert import run_litert

QUICK = {"backend.epochs": 2, "final.epochs": 0, "final.finalists": 0, "max_parameters": 60_000}


def search(folder, *data, overrides=QUICK, **arguments):
    return deepswarm_tf.search(*data, trials=1, run=folder, overrides=overrides, **{"verbose": False, **arguments})


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_the_saved_model_and_its_export_give_rates_and_the_saved_rule_gives_the_labels(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 3)).astype(np.float32)
    y = rng.random(len(x)) < expit(x[:, 0] - 4)
    new, truth = x[10_000:], y[10_000:]
    result = search(tmp_path, x[:10_000], y[:10_000], test_data=(new, truth))
    rates = np.asarray(keras.saving.load_model(tmp_path / "best.keras")(new))
    assert rates[:, 1].mean() == pytest.approx(y[:10_000].mean(), rel=0.1)
    assert np.mean((rates[:, 1] - truth) ** 2) < truth.var()
    np.testing.assert_allclose(result.predict_proba(new), rates, atol=1e-5)

    labels = deepswarm_tf.load(tmp_path).predict(new)
    assert (labels[truth].mean() + 1 - labels[~truth].mean()) / 2 == pytest.approx(result.test_score, abs=1e-3)
    assert result.test_score > 0.62 and result.summary["beats_baseline"] and result.summary["baseline_score"] == 0.5
    exported = result.export("litert")
    weights = json.loads(exported.labels_path.read_bytes())["decision_weights"]
    assert weights == json.loads((tmp_path / "summary.json").read_bytes())["decision_weights"]
    assert np.array_equal((run_litert(exported.path.read_bytes(), new[:300]) * weights).argmax(1), labels[:300])
    with (tmp_path / "labels.csv").open("w") as stream:
        result.write_predictions(new[:300], stream)
    assert np.array_equal(pd.read_csv(tmp_path / "labels.csv")["label"], labels[:300])


def test_large_offsets_are_taken_off_before_float32_rounds_them(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 2))
    y, x = 1.7e9 + 20 * x[:, 0], x * [30, 1] + [4e9, 0]
    result = search(tmp_path, x, y, overrides={**QUICK, "backend.epochs": 5})
    error = np.sqrt(np.mean((result.predict(x) - y) ** 2))
    assert error < 4 and result.validation_score == pytest.approx(error, rel=0.3)
    assert np.array_equal(result.predict_proba(x)[:, 0], result.predict(x))


def test_a_positive_target_is_predicted_positive_by_the_model_itself(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 2))
    result = search(tmp_path, x, np.exp(2 * x[:, 0] + x[:, 1]))
    assert np.min(result.model(3 * x)) > 0
    assert result.export("onnx").largest_difference < 0.01


def test_a_finished_folder_holds_no_image_and_still_exports_and_extends(tmp_path):
    x, y = images(900)
    for number, (pixels, label) in enumerate(zip(x, y, strict=True)):
        (tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "photos" / str(label) / f"{number}.png")
    run, ask = tmp_path / "run", {"overrides": QUICK, "verbose": False}
    search(run, tmp_path / "photos")
    result = deepswarm_tf.search(tmp_path / "photos", trials=2, run=run, **ask)
    found = deepswarm_tf.load(run).export("litert-int8")
    assert len(result.trials) == 2 and found.score > 0.9 and "activations are int8" in found.note

    shutil.rmtree(tmp_path / "photos")
    (run / "validation.npz").unlink()
    alone = deepswarm_tf.load(run).export("litert-int8")
    assert alone.score is None and "made-up inputs" in str(alone)
    assert np.mean(run_litert(alone.path.read_bytes(), x[:90, ..., None]).argmax(1) == y[:90]) > 0.9
    kept = everything_in(run) + pickle.dumps(result)
    assert not any(form.tobytes() in kept for pixels in x[::9] for form in (pixels, pixels.astype(np.float32)))


def test_a_finished_folder_holds_no_cell_of_a_table(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=900), "town": rng.choice(["Tromsø", "Arequipa"], 900)})
    frame["contact"] = [f"person{row % 60}@example.org" for row in range(900)]
    result = search(tmp_path, frame, 2 * frame["a"].to_numpy())
    assert "given examples" in str(deepswarm_tf.load(tmp_path).export("litert", data=frame))
    kept, encoded = everything_in(tmp_path).lower(), result.codec.encode(frame)
    assert b"example.org" not in kept and b"arequipa" not in kept
    assert not any(row.tobytes().lower() in kept for row in encoded)


def test_threads_and_the_users_own_keras_settings_change_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = images(900)
    x = np.stack([x, x // 2, x // 3], axis=-1)
    alone, state = search(None, x, y).predict_proba(x[:50]), random.getstate()
    keras.config.set_image_data_format("channels_first")
    try:
        with ThreadPoolExecutor(2) as threads:
            results = list(threads.map(lambda _: search(None, x, y), range(2)))
        for result in results:
            np.testing.assert_allclose(result.predict_proba(x[:50]), alone, atol=1e-6)
    finally:
        keras.config.set_image_data_format("channels_last")
    assert results[0].folder != results[1].folder and random.getstate() == state
