"""`max_size` and `max_latency`: estimates steer the search, and the export has the last word."""

import re
import sys

import numpy as np
import pytest
from fakes import FakeBackend, fake_search, images

import deepswarm_tf
from deepswarm_tf.errors import SearchError, SettingsError
from deepswarm_tf.model import timing
from deepswarm_tf.model.timing import litert_slowness
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.space.architecture import trace_layer
from deepswarm_tf.space.net import Facts
from deepswarm_tf.space.node_types import conv
from deepswarm_tf.storage.tables import summary


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        *(("max_size", *pair) for pair in (("100kB", 100_000), ("64 KiB", 65_536), ("1.5MB", 1_500_000), ("900", 900))),
        *(("max_latency", *pair) for pair in (("2ms", 2), ("500us", 0.5), ("0.1s", 100), (3, 3))),
    ],
)
def test_units(key, given, value):
    settings = load_settings({key: given})
    assert getattr(settings.search, key) == value and load_settings(settings) == settings


@pytest.mark.parametrize(("key", "given"), [("max_size", "2ms"), ("max_size", "0kB"), ("max_latency", "2m")])
def test_a_wrong_amount_is_named(key, given):
    with pytest.raises(SettingsError, match=f"{key} should be"):
        load_settings({key: given})


def test_without_a_limit_nothing_is_converted(tmp_path, capsys):
    class CannotConvert(FakeBackend):
        measure = None

    facts = summary(fake_search(tmp_path, backend=CannotConvert(), trials=2, verbose=True))
    assert facts["size_bytes"] > 0.9 * facts["parameters"] and facts["latency_ms"] > 0 and not facts["export_measured"]
    assert re.search(r"As int8 +about [\d.]+ [kM]B, and [\d.]+ ms .*estimated", capsys.readouterr().out)


@pytest.mark.parametrize("kind", ["image", "flat"])
def test_every_trial_and_the_result_are_within_the_limits(tmp_path, kind):
    latency = 0.012 * litert_slowness()
    record = fake_search(tmp_path, data__kind=kind, max_size="30kB", max_latency=latency)
    assert all(each.size_bytes <= 30_000 and each.latency_ms <= latency for each in record.trainings)
    facts = summary(record)
    assert max(each.size_bytes for each in record.trainings) > 15_000
    assert facts["size_bytes"] <= 30_000 and facts["latency_ms"] <= latency and facts["export_measured"]


def test_a_final_network_that_exports_too_large_is_narrowed_before_it_trains(tmp_path):
    record = fake_search(tmp_path, backend=FakeBackend(underestimate=(1.6, 1.6)), trials=2, max_size="50kB")
    assert record.best.job.purpose == "final" and record.result["size_bytes"] <= 50_000


@pytest.mark.parametrize("ensemble", [None, 3])
def test_a_model_that_exports_too_large_gives_way_to_a_smaller(tmp_path, capsys, ensemble):
    backend = FakeBackend(underestimate=(1.0, 1.4))
    record = fake_search(tmp_path, backend=backend, max_size="90kB", final__ensemble=ensemble, verbose=True)
    assert record.result["size_bytes"] <= 90_000 and "a smaller one is chosen" in capsys.readouterr().out


def test_if_no_export_is_within_the_limit_that_is_an_error_each_time(tmp_path):
    for _ in range(2):
        with pytest.raises(SearchError, match=r"best\.keras exports at .* --max-size \d+"):
            fake_search(tmp_path, backend=FakeBackend(underestimate=(1.0, 20.0)), trials=2, max_size="50kB")
    assert (tmp_path / "best.keras").exists()


@pytest.mark.parametrize(("key", "limit"), [("max_size", "1kB"), ("max_latency", "0.01us")])
def test_a_limit_that_nothing_meets_is_refused_with_one_that_works(tmp_path, key, limit):
    with pytest.raises(SettingsError, match=rf"within DeepSwarm\.{key}") as refusal:
        fake_search(tmp_path / "run", **{key: limit})
    assert not (tmp_path / "run").exists()
    enough = re.search(r"Allow --max-\w+ (\S+)\.$", str(refusal.value))[1]
    assert fake_search(tmp_path / "run", trials=1, **{key: enough}).finished


def test_the_real_export_is_the_one_that_was_checked(quickly):
    result = deepswarm_tf.search(*images(), max_size="25kB", verbose=False)
    exported = result.export("litert-int8")
    assert exported.bytes <= 25_000 and result.summary["export_measured"]
    assert np.allclose(exported.bytes, result.summary["size_bytes"], rtol=0.005)
    assert np.allclose(exported.bytes, result.trials[0]["size_bytes"], rtol=0.1)


def test_slow_arithmetic_slows_the_estimates_of_wide_networks_and_hardly_those_of_thin_ones():
    def latency(channels, arithmetic):
        attributes, shapes = (("filter_count", channels),), ((16, 16, channels),)
        return trace_layer("Conv2D", conv, attributes, (-1,), shapes, Facts(arithmetic=arithmetic)).latency

    assert latency(1, 10.0) < 1.2 * latency(1, 1.0) and latency(512, 10.0) > 3 * latency(512, 1.0)


def test_without_litert_only_a_limit_on_the_export_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    monkeypatch.setattr(timing, "_slowness", timing._slowness.__wrapped__)
    record = fake_search(tmp_path / "unlimited", trials=1)
    assert record.finished and record.litert_slowness == 1
    with pytest.raises(SettingsError, match="pip install ai-edge-litert"):
        fake_search(tmp_path / "limited", trials=1, max_size="100kB")
