# DeepSwarm (Byla and Pang 2019) on Fashion-MNIST, with all of our additions off. It takes GPU-hours: try --dry-run.
extends: deepswarm-mnist

DeepSwarm:
  data: {source: fashion-mnist}
  backend: {epochs: 20}

Nodes:
  Conv: {attributes: {filter_count: [64, 128, 256]}}
