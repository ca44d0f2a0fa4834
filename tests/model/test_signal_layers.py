"""Frozen layers for signals, against NumPy, and in exports."""

import keras
import numpy as np
import pytest

import deepswarm_tf
from deepswarm_tf.model.network import Network, Scaling
from deepswarm_tf.space.architecture import Architecture, trace_layer
from deepswarm_tf.space.net import Facts, Supply
from deepswarm_tf.space.node_types import NODE_TYPES

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 50, 2)).cumsum(axis=1).astype(np.float32)


def through(name, x, **attributes):
    shape, mean, spread = x.shape[1:], np.zeros(1), np.ones(1)
    facts = Facts(is_padded=bool(np.isnan(x).any()))
    entry = trace_layer("Input", NODE_TYPES["Input"], (), (-1,), (shape,), facts)
    layer = trace_layer(name, NODE_TYPES[name], tuple(attributes.items()), (0,), (entry.shape,), facts, entry.is_padded)
    scaling = Scaling(shape, "classification", mean, spread, mean, spread, False, Supply(None, mean, spread, None, x))
    found = keras.ops.convert_to_numpy(Network(Architecture((entry, layer)), scaling).features(keras.ops.array(x)))
    assert found.shape[1:] == layer.shape
    return found


def padded(x, steps):
    return np.pad(x, ((0, 0), (0, steps - x.shape[1]), (0, 0)), constant_values=np.nan)


VIEWS = {
    "differences": np.diff(X, axis=1),
    "centred": X - X.mean(axis=1, keepdims=True),
    "standardised": (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True),
    "spectrum": np.abs(np.fft.rfft(X, axis=1, norm="ortho") / 2**0.5) ** 0.5,
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_is_what_its_name_says_and_takes_no_notice_of_padding(kind):
    np.testing.assert_allclose(through("View", X, kind=kind), VIEWS[kind], atol=2e-3)
    if kind != "spectrum":
        found, steps = through("View", padded(X, 80), kind=kind), VIEWS[kind].shape[1]
        np.testing.assert_allclose(found[:, :steps, :-1], VIEWS[kind], atol=2e-3)
        assert found[:, :steps, -1].all() and not found[:, steps:].any()


def test_a_banks_thresholds_are_spread_over_the_data_and_its_means_leave_out_the_padding():
    bank = {"scales": "level", "pool_type": "share+share_by_quarter", "filter_count": 50}
    plain = through("FilterBank", X, **bank)
    np.testing.assert_allclose(np.sort(4 * plain[:, :50].mean(axis=0)), np.linspace(0, 1, 50), atol=0.08)
    np.testing.assert_allclose(through("FilterBank", padded(X, 120), **bank), plain, atol=1e-3)


def test_a_tone_lights_its_own_band_at_any_volume():
    pitches, rate = np.array([300, 1000, 3000]), 8000
    tones = np.sin(2 * np.pi * pitches[:, None, None] * np.arange(1000)[:, None] / rate).astype(np.float32)
    loud, quiet = (through("Spectrogram", tones * gain, bands=20, sample_rate=rate) for gain in (1, 0.01))
    np.testing.assert_allclose(loud, quiet, atol=1e-3)
    expected = np.log1p(pitches / 700) / np.log1p(4000 / 700) * 21 - 1
    assert (abs(loud.mean(axis=1).argmax(axis=1) - expected) <= 0.6).all() and loud.shape == (3, 10, 20)


@pytest.mark.parametrize(("format", "task"), [("litert", "classes"), ("onnx", "values")])
def test_a_model_of_banks_takes_raw_signals_of_any_length_and_exports(tmp_path, format, task):
    rng = np.random.default_rng(1)
    pitch = rng.uniform(0.2, 1.0, 60)
    x = [np.sin(each * np.arange(rng.integers(300, 500))) for each in pitch]
    nodes = {
        "Input": {"type": "Input", "transitions": {"Mel": 1}},
        "Mel": {"type": "Spectrogram", "attributes": {"bands": 8, "sample_rate": 2000}, "transitions": {"A": 0}},
        "A": {"type": "FilterBank", "attributes": {"view": "standardised+differences"}, "transitions": {"Branch": 0}},
        "Branch": {"type": "Branch", "transitions": {"B": 0}},
        "B": {"type": "FilterBank", "attributes": {"view": "spectrum", "stride": 2}, "transitions": {"Ridge": 0}},
        "Ridge": {"type": "Ridge", "attributes": {"penalty": 0.1}, "transitions": {"Output": 0}},
        "Output": {"type": "Output"},
    }
    y = pitch > 0.6 if task == "classes" else pitch
    result = deepswarm_tf.search(x, y, trials=1, settings={"Nodes": nodes}, run=tmp_path / "run", verbose=False)
    assert result.validation_score > 0.85 if task == "classes" else result.validation_score < 0.07
    assert all(type(layer).__module__.startswith("keras.") for layer in result.model.layers)
    assert np.array_equal(result.predict(x[:1]), result.predict([np.append(x[0], [np.nan] * 700)]))
    assert result.export(format, tmp_path / "export").largest_difference < 1e-2
