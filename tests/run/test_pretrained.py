"""Runs with pretrained weights: the smallest backbone, for real."""

import json
import shutil

import numpy as np
import pytest
from fakes import fake_search, images

import deepswarm_tf
from deepswarm_tf.errors import SettingsError
from deepswarm_tf.storage import pretrained

NAME = "mobilenetv3_small"
FROZEN_ONLY = {
    "Nodes": {
        "Input": {"type": "Input", "transitions": {"Frozen": 1}},
        "Frozen": {
            "type": "Pretrained",
            "attributes": {
                "backbone": NAME,
                "resolution": [32, 48],
                "stages": [2, 1, "1+2"],
                "pool_type": ["grid", "max"],
            },
            "transitions": {"Ridge": 1, "Branch": 1},
        },
        "Branch": {"type": "Branch", "transitions": {"Frozen": 1}},
        "Ridge": {"type": "Ridge", "attributes": {"mirror": [False, True]}, "transitions": {"Output": 1}},
        "Output": {"type": "Output"},
    }
}
X, Y = images(90, side=32)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights").mkdir()
    shutil.copy(pretrained.fetched(NAME, None), tmp_path / "weights" / f"{NAME}.safetensors")
    return tmp_path / "weights"


def test_a_search_over_a_backbone_delivers_a_stock_model_that_exports(tmp_path, folder):
    options = {"settings": FROZEN_ONLY, "overrides": {"pretrained": str(folder)}, "verbose": False}
    result = deepswarm_tf.search(X, Y, trials=10, run=tmp_path / "run", **options)
    assert result.validation_score > 0.9 and (result.predict(X) == Y).mean() > 0.95
    assert all(type(layer).__module__.startswith("keras.") for layer in result.model.layers)
    assert result.summary["pretrained"][NAME]["sha256"] == pretrained.sha256(folder / f"{NAME}.safetensors")
    assert not list((tmp_path / "run").glob("weights/*")) and not (tmp_path / "run/cache").exists()
    assert result.export("litert", tmp_path / "export").largest_difference < 1e-2


def test_a_tuned_backbone_learns(tmp_path):
    tuned = {"backbone": NAME, "resolution": 32, "stages": 1, "pool_type": "grid", "tune": "all"}
    nodes = {
        "Input": {"type": "Input", "transitions": {"Tuned": 1}},
        "Tuned": {"type": "Pretrained", "attributes": tuned, "transitions": {"Output": 1}},
        "Output": {"type": "Output"},
    }
    settings = {"Nodes": nodes, "data": {"folds": 1}, "backend": {"epochs": 12}, "final": {"epochs": 0}}
    assert deepswarm_tf.search(X, Y, trials=1, settings=settings, run=tmp_path, verbose=False).validation_score > 0.8


def test_offline_the_run_says_so_once_and_goes_on_without(tmp_path, monkeypatch, capsys):
    def unreachable(name):
        asked.append(name)
        raise ConnectionError

    asked = []
    monkeypatch.setattr(pretrained, "at_hand", lambda name, folder: None)
    monkeypatch.setattr(pretrained, "download_size", unreachable)
    record = fake_search(tmp_path, X, Y, verbose=True)
    assert capsys.readouterr().out.count("Cannot download") == len(asked) == 1
    assert record.finished and not any(trial.architecture.backbones for trial in record.trials.values())


@pytest.mark.parametrize(
    ("data", "overrides"),
    [((X, Y), {"pretrained": False}), (images(90, side=12), {}), (images(12_000, side=28), {})],
    ids=["refused", "tiny", "many, small and grey"],
)
def test_nothing_is_fetched_where_backbones_are_not_wanted(tmp_path, monkeypatch, data, overrides):
    monkeypatch.setattr(pretrained, "at_hand", lambda name, folder: pytest.fail("looked for weights"))
    assert fake_search(tmp_path, *data, trials=2, **overrides).settings["max_parameters"] == 20_000_000
    assert json.loads((tmp_path / "summary.json").read_text())["pretrained"] == {}


def test_a_download_is_not_charged_to_the_time(tmp_path, monkeypatch, folder):
    from deepswarm_tf import clock

    def download(name, _):
        skipped.append(1000)

    skipped, now = [], clock.Clock.now
    monkeypatch.setattr(clock.Clock, "now", lambda self: now(self) + sum(skipped))
    monkeypatch.setattr(pretrained, "at_hand", lambda *_: folder / f"{NAME}.safetensors" if skipped else None)
    monkeypatch.setattr(pretrained, "download_size", lambda name: 1)
    monkeypatch.setattr(pretrained, "fetched", download)
    assert fake_search(tmp_path / "run", X, Y, settings=FROZEN_ONLY).elapsed < 500 and skipped


def test_other_weights_and_an_empty_folder_are_refused(tmp_path, folder):
    fake_search(tmp_path / "run", X, Y, settings=FROZEN_ONLY, pretrained=str(folder))
    (other := tmp_path / "other").mkdir()
    with pytest.raises(SettingsError, match="holds no weights"):
        fake_search(tmp_path / "new", X, Y, settings=FROZEN_ONLY, pretrained=str(other))
    (other / f"{NAME}.safetensors").write_bytes(np.arange(9).tobytes())
    with pytest.raises(SettingsError, match="have changed"):
        fake_search(tmp_path / "run", X, Y, settings=FROZEN_ONLY, pretrained=str(other), trials=12)
