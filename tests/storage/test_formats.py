"""A folder written by a release opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import released_calls
from sklearn.datasets import load_digits

import deepswarm_tf
from deepswarm_tf.cli import main


def test_a_released_folder_is_read_used_and_extended(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).with_name("formats") / "1", tmp_path / "run")
    written, result, digits = (
        json.loads((folder / "summary.json").read_text()),
        deepswarm_tf.load(folder),
        load_digits(),
    )
    assert written.items() <= result.summary.items()
    assert np.mean(result.predict(digits.images) == digits.target) == pytest.approx(written["test_score"], abs=0.05)
    assert main(["report", str(folder)]) == main(["resume", str(folder), "--trials", "3", "--set=isolate=false"]) == 0
    extended = deepswarm_tf.load(folder).trials
    assert extended[:2] == result.trials
    assert extended[2]["inherited_steps"] > 0
    assert "cannot be used" not in capsys.readouterr().out


@pytest.mark.parametrize("name", ["1-table", "1-photos", "2-table", "2-signals", "3-codes", "3-listed"])
def test_a_released_folder_predicts_the_same_and_takes_the_same_call_again(tmp_path, name):
    folder = shutil.copytree(Path(__file__).with_name("formats") / name, tmp_path / "run")
    call, expected = getattr(released_calls, name.partition("-")[2])(tmp_path), np.load(folder / "predictions.npy")
    assert deepswarm_tf.load(folder).export("litert").largest_difference < 1e-5 * np.abs(expected).max()
    again = deepswarm_tf.search(**call, trials=2, run=folder, verbose=False)
    np.testing.assert_allclose(again.predict_proba(call["x"]), expected, rtol=1e-4, atol=1e-5)
    if again.classes:
        assert again.predict(call["x"]).tolist() == json.loads((folder / "labels.json").read_text())
    extended = deepswarm_tf.search(**call, trials=3, run=folder, verbose=False)
    assert extended.trials[:2] == again.trials and extended.trials[2]["status"] == "ok"
    trained = [trial for trial in extended.trials if trial["steps"]]
    assert len({trial["fitness"] == trial["score"] for trial in trained}) <= 1, "they are ranked on different scales"
