# Fashion-MNIST: 28×28 pictures of clothes.
extends: images

DeepSwarm:
  data: {source: fashion-mnist}
  time: 5m
