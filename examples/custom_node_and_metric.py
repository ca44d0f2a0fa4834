"""A node type and a metric of your own."""

import numpy as np

import deepswarm_tf


@deepswarm_tf.node_type("Gated")
def gated(net, x, *, filter_count: int):
    """One convolution, multiplied by the sigmoid of another."""
    gate = net.activation(net.conv(x, filter_count, 3), "sigmoid")
    return net.norm(net.layer("Multiply", net.conv(x, filter_count, 3), gate))


def worst_recall(labels, probabilities):
    guesses = probabilities.argmax(axis=1)
    return min(np.mean(guesses[labels == label] == label) for label in np.unique(labels))


nodes = {
    "Input": {"type": "Input", "transitions": {"Gated": 1}},
    "Gated": {"type": "Gated", "attributes": {"filter_count": [8, 16, 32]}, "transitions": {"Gated": 3, "Output": 1}},
    "Output": {"type": "Output"},
}
result = deepswarm_tf.search(
    "digits",
    time="40s",
    settings={"DeepSwarm": {"max_depth": 4}, "Nodes": nodes},
    metric=deepswarm_tf.Metric("worst_recall", worst_recall, maximise=True),
)
print(result.summary["architecture"])
