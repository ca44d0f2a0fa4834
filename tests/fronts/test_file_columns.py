"""Images and sounds beside other columns, in one model."""

import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

import deepswarm_tf
from deepswarm_tf.errors import DataError, SettingsError
from deepswarm_tf.storage import pretrained

NODES = {
    "Input": {"type": "Input", "transitions": {"Dense": 1}},
    "Dense": {"type": "Dense", "attributes": {"output_size": [64, 48]}, "transitions": {"Output": 1}},
    "Output": {"type": "Output"},
}
QUICK = {"pretrained": False, "backend.epochs": 1, "final.epochs": 40, "final.finalists": 0, "data.folds": 1}


def search(data, run, overrides=(), **options):
    overrides = {**QUICK, **dict(overrides)}
    return deepswarm_tf.search(
        data,
        target="y",
        settings={"Nodes": NODES},
        overrides=overrides,
        run=run,
        verbose=False,
        **{"trials": 1, **options},
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The label has the sound's pitch, and whether the photo's stripes agree with a number."""
    folder, rng, rows = tmp_path_factory.mktemp("files"), np.random.default_rng(0), []
    for number in range(460):
        (is_across, is_high), size = rng.integers(0, 2, 2), rng.choice([-1, 1]) * rng.uniform(1, 2)
        stripes = np.sin(np.arange(24) + rng.uniform(0, 7))[:, None, None] * 80 + rng.integers(90, 160, (24, 24, 3))
        Image.fromarray(stripes.swapaxes(0, is_across).astype(np.uint8)).save(folder / f"{number}.png")
        wave = np.sin(np.arange(rng.integers(1500, 2400)) * (0.3 + is_high) * rng.uniform(0.9, 1.1))
        soundfile.write(folder / f"{number}.wav", 0.5 * wave + rng.normal(0, 0.05, len(wave)), 8000)
        label = ("low ", "high ")[is_high] + ("odd", "even")[int(is_across == (size > 0))]
        rows.append({"photo": f"{number}.png", "size": round(size, 2), "voice": f"{number}.wav", "y": label})
    table = pd.DataFrame(rows)
    table.loc[[3, 405], "photo"], table.loc[5, "voice"], table.loc[7, "photo"] = "", "NA", "gone.png"
    table[:400].to_csv(folder / "train.csv", index=False)
    table[400:].to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return search(str(folder / "train.csv"), folder / "run", test_data=str(folder / "test.csv"))


def test_all_columns_count_and_the_saved_model_is_the_one_that_was_scored(result, folder):
    labels = pd.read_csv(folder / "test.csv")["y"]
    assert np.mean(result.predict(folder / "test.csv") == labels) == pytest.approx(result.test_score)
    assert result.test_score > 0.85 and result.summary["parameters"] == result.model.count_params()
    assert "gone.png" in (result.folder / "journal.jsonl").read_text()
    assert set(pd.read_csv(result.folder / "importance.csv").query("low > 0")["column"]) == {"photo", "size", "voice"}


def test_an_export_serves_rows_that_name_files(result, folder, monkeypatch):
    script = runpy.run_path(result.export("onnx").script_path)
    monkeypatch.chdir(folder)
    rows, expected = pd.read_csv("test.csv").to_dict("records"), result.predict_proba("test.csv")
    np.testing.assert_allclose(script["predict_proba"](rows), expected, atol=2e-3)
    np.testing.assert_allclose(script["predict_proba"]("test.csv"), expected, atol=2e-3)
    assert script["predict"](rows[5]).tolist() == result.predict(rows[5:6]).tolist()


def test_a_file_that_is_named_must_be_there(result, folder):
    row = {"photo": str(folder / "gone.png"), "size": 1, "voice": None}
    with pytest.raises(DataError, match=r"Cannot read .*gone\.png.*empty their cells"):
        result.predict([row])
    assert result.predict([{**row, "photo": None}])[0] in result.classes
    with pytest.raises(DataError, match="Give a table with the columns photo, size, voice"):
        result.predict([str(folder / "1.png")])


def test_a_run_is_tested_again_and_extended_with_the_same_features(result, folder, tmp_path):
    run = shutil.copytree(result.folder, tmp_path / "run")
    pd.read_csv(folder / "test.csv")[:30].to_csv(folder / "half.csv", index=False)
    again = search(str(folder / "train.csv"), run, test_data=str(folder / "half.csv"), trials=2)
    labels = pd.read_csv(folder / "half.csv")["y"]
    assert len(again.trials) == 2 and again.test_score > 0.8
    assert np.mean(again.predict(folder / "half.csv") == labels) == pytest.approx(again.test_score)


def test_a_pretrained_branch_is_credited_and_limits_are_kept(folder, tmp_path):
    (tmp_path / "weights").mkdir()
    shutil.copy(pretrained.fetched("mobilenetv3_small", None), tmp_path / "weights/mobilenetv3_small.safetensors")
    table = pd.read_csv(folder / "test.csv").dropna().drop(columns="voice")
    table["photo"] = [str(folder / name) for name in table["photo"]]
    found = search(table, tmp_path / "a", {"pretrained": str(tmp_path / "weights"), "final.epochs": 1})
    assert list(found.summary["pretrained"]) == ["mobilenetv3_small"]
    small = search(table, tmp_path / "b", {"max_parameters": 40_000, "final.epochs": 1})
    assert small.model.count_params() <= 40_000
    with pytest.raises(SettingsError, match="max_size and max_latency cannot be kept"):
        search(table, tmp_path / "c", {"max_size": "1MB"})
