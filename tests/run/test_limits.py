"""Limits on size hold for what is delivered, and a run says what it is worth and what it ran with."""

import json
import re

import numpy as np
import pytest
from fakes import FakeBackend, fake_search

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.train import device


@pytest.mark.parametrize("resize", [True, False])
@pytest.mark.parametrize(
    ("cost", "limit"), [("parameters", 60_000), ("parameters", 200_000), ("multiply_adds", 3_000_000)]
)
def test_an_ensemble_is_within_the_limits(tmp_path, cost, limit, resize):
    result = fake_search(tmp_path, final__ensemble=3, final__resize=resize, **{f"max_{cost}": limit}).result
    assert result[cost] <= limit
    assert len(result["members"]) == 3 or not resize


def test_a_small_cap_narrows_the_nodes_also_after_a_resume(tmp_path):
    fake_search(tmp_path, max_parameters=20_000, trials=3)
    record = fake_search(tmp_path, max_parameters=20_000, trials=6)
    assert len(record.trials) == 6 and max(training.parameters for training in record.trainings) <= 20_000


def test_a_cap_that_nothing_meets_is_named_with_one_that_works(tmp_path):
    with pytest.raises(SettingsError, match=r"within DeepSwarm\.max_parameters") as refusal:
        fake_search(tmp_path / "run", max_parameters=10)
    enough = int(re.search(r"max_parameters: (\d+)", str(refusal.value))[1])
    assert fake_search(tmp_path / "run", max_parameters=enough, trials=1).result["parameters"] <= enough


def test_partial_training_grows_under_random_search(tmp_path):
    record = fake_search(tmp_path, strategy="random", trials=12, partial__schedule="linear")
    efforts = [trial.latest.job.fidelity for trial in record.trials.values()]
    assert efforts == sorted(efforts) and efforts[0] < 0.35 and efforts[-1] > 0.7


@pytest.mark.parametrize("is_useless", [False, True])
def test_the_constant_guess_stands_beside_the_score(tmp_path, capsys, is_useless):
    class Guesses(FakeBackend):
        def _outputs(self, part):
            outputs = super()._outputs(part)
            return np.random.default_rng(0).permutation(outputs) if is_useless else outputs

    fake_search(tmp_path, backend=Guesses(), trials=1, verbose=True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["baseline_score"], summary["beats_baseline"]) == (pytest.approx(1 / 3, abs=0.01), not is_useless)
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert re.search(r"constant guess gets 33\.\d\d%", text)
        assert ("no better than a constant guess" in text) == is_useless == ("Winner" not in text)


def test_a_gpu_that_keras_does_not_use_is_named_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(device, "gpus", lambda: {"GPU-1": "Made-up GPU"})
    fake_search(tmp_path, backend=FakeBackend(device=device.cpu_name()), trials=3, verbose=True)
    assert capsys.readouterr().out.count("cannot see this machine's Made-up GPU") == 1
