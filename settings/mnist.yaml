# MNIST: 28×28 handwritten digits.
extends: images

DeepSwarm:
  data: {source: mnist}
  time: 5m
