"""Only the smallest backbone is downloaded. The others are checked where their weights are at hand."""

import json
import math
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest

from benchmarks.backbone_reference import image
from deepswarm_tf.model.network import Network, Scaling
from deepswarm_tf.space.architecture import Architecture, trace_layer
from deepswarm_tf.space.backbones import BACKBONES
from deepswarm_tf.space.net import Supply
from deepswarm_tf.space.node_types import NODE_TYPES
from deepswarm_tf.storage import pretrained

EXPECTED = json.loads(Path(__file__).with_name("backbone_outputs.json").read_text())
SMALLEST = "mobilenetv3_small"


def network_for(name, shape, **attributes):
    if name != SMALLEST and not pretrained.at_hand(name, None):
        pytest.skip(f"the weights of {name} are not on this machine")
    mean, spread = np.array([90.0, 120, 100][: shape[2]]), np.array([50.0, 70, 60][: shape[2]])
    supply = Supply(lambda name: pretrained.tensors(None, name), mean, spread, 255.0)
    scaling = Scaling(shape, "classification", mean, spread, np.zeros(1), np.ones(1), False, supply)
    attributes = {"backbone": name, "resolution": round(math.sqrt(shape[0] * shape[1]))} | attributes
    entry = trace_layer("Input", NODE_TYPES["Input"], (), (-1,), (shape,))
    layer = trace_layer("Pretrained", NODE_TYPES["Pretrained"], tuple(attributes.items()), (0,), (shape,))
    return Network(Architecture((entry, layer)), scaling)


def outputs(network, pixels):
    return keras.ops.convert_to_numpy(network.features(keras.ops.convert_to_tensor(pixels[None])))[0]


@pytest.mark.parametrize(("name", "tune"), [*((name, "none") for name in BACKBONES), (SMALLEST, "all")])
def test_a_backbone_gives_the_outputs_of_its_reference_implementation(name, tune):
    network = network_for(name, image().shape, pool_type="average+summary", tune=tune)
    found, start = outputs(network, image()), 0
    for readout, size in network.architecture.readouts.items():
        expected = EXPECTED[name][readout.split()[1]]
        np.testing.assert_allclose(found[start:][list(map(int, expected))], list(expected.values()), atol=2e-3)
        start += size
    assert start == len(found)


def test_a_grey_image_is_read_as_its_colour_copy():
    grey = image()[:48, :48, :1]
    one, three = (outputs(network_for(SMALLEST, each.shape), each) for each in (grey, grey.repeat(3, axis=2)))
    np.testing.assert_allclose(one, three, atol=2e-3)


@pytest.mark.parametrize(("tune", "is_stored"), [("none", False), ("last", True)])
def test_frozen_weights_are_not_stored_and_sizes_are_counted_right(tune, is_stored):
    network, inputs = network_for(SMALLEST, (40, 56, 3), stages="2+4", pool_type="grid+max", tune=tune), (40, 56, 3)
    model = keras.Model(inputs := keras.Input(inputs), network.features(inputs))
    layer = replace(network.architecture.layers[-1])
    assert (model.count_params(), model.output_shape[1:]) == (layer.parameters, layer.shape)
    stored = sum(each.size for each in network.get_weights()[-1])
    assert stored == is_stored * (96 + 4) * 576
