# DeepSwarm (Byla and Pang 2019) on CIFAR-10, with all of our additions off. It takes GPU-hours: try --dry-run.
extends: deepswarm-fashion-mnist

DeepSwarm:
  data: {source: cifar10}
  max_depth: 20
  aco: {rounds: 20}
  final:
    augment: {horizontal_flip: true, rotation_range: 15, zoom_range: 0.1}

Nodes:
  Dropout: {attributes: {rate: [0.1, 0.3, 0.5]}}
  Dense: {attributes: {output_size: [64, 128, 256]}}
  FlatDropout: {attributes: {rate: [0.3, 0.5, 0.7]}}
