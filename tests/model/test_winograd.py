import keras
import numpy as np
import pytest
import tensorflow as tf

from deepswarm_tf.model import winograd


@pytest.mark.parametrize("sides", [(1, 1), (2, 3), (4, 4), (5, 7), (6, 9), (8, 8)])
def test_outputs_and_gradients_equal_those_of_a_direct_convolution(sides):
    rng, results = np.random.default_rng(0), []
    images, kernel = (tf.constant(rng.standard_normal(shape, np.float32)) for shape in ((3, *sides, 5), (3, 3, 5, 7)))
    for convolve in (winograd.convolve_tiles, lambda *arguments: tf.nn.conv2d(*arguments, 1, "SAME")):
        with tf.GradientTape() as tape:
            tape.watch([images, kernel])
            outputs = convolve(images, kernel)
        results.append([outputs, *tape.gradient(outputs, [images, kernel], outputs)])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("side", "options", "is_used"),
    [(4, {}, True), (32, {}, False), (4, {"strides": 2}, False), (4, {"dilation_rate": 2}, False)],
)
def test_it_is_used_for_plain_convolutions_of_small_maps_and_the_layer_stays_stock(monkeypatch, side, options, is_used):
    calls, convolve = [], winograd.convolve_tiles
    monkeypatch.setattr(winograd, "convolve_tiles", lambda *arguments: calls.append(1) or convolve(*arguments))
    layer, images = keras.layers.Conv2D(64, 3, padding="same", **options), tf.random.normal((16, side, side, 64))
    expected, config = layer(images), keras.saving.serialize_keras_object(layer)
    winograd.use_winograd(layer)
    np.testing.assert_allclose(layer(images), expected, atol=1e-3)
    assert bool(calls) == is_used and keras.saving.serialize_keras_object(layer) == config
