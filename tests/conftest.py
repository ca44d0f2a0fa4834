import pytest

from deepswarm_tf import api, classic
from deepswarm_tf.settings.load import load_settings

QUICK = {
    "time": None,
    "trials": 1,
    "backend.epochs": 2,
    "max_parameters": 60_000,
    "final.finalists": 0,
    "final.epochs": 1,
}


@pytest.fixture
def quickly(tmp_path, monkeypatch):
    """Cuts every search made from Python down to one short trial, in an empty working folder."""

    def cut_down(source, overrides=None):
        return load_settings(source) if overrides is None else load_settings(source, {**overrides, **QUICK})

    monkeypatch.chdir(tmp_path)
    for front in (api, classic):
        monkeypatch.setattr(front, "load_settings", cut_down)
