# DeepSwarm (Byla and Pang 2019) on MNIST, with all of our additions off. It takes GPU-hours: try --dry-run.
DeepSwarm:
  data: {source: mnist, validation_split: 0.1, folds: 1, class_weight: none, split: random}
  time:
  metrics: accuracy
  max_depth: 15
  pretrained: false
  max_parameters:
  reuse_patience: 1
  aco:
    ant_count: 16
    greediness: 0.5
    depth: progressive
    rounds: 15
    guided: false
    pheromone: {start: 0.1, decay: 0.1, evaporation: 0.1, deposit: score}
  backend: {recipe: plain, precision: float32, epochs: 15, batch_size: 64, patience: 5}
  final:
    epochs: 50
    finalists: 0
    resize: false
    mirror: false
    augment: {}

Nodes:
  Input:
    type: Input
    transitions: {Conv: 1.0}
  Conv:
    type: Conv2D
    attributes: {filter_count: [32, 64, 128], kernel_size: [1, 3, 5], activation: [ReLU]}
    transitions: {Conv: 0.8, Pool: 1.2, Flatten: 1.0, Dropout: 1.1, Norm: 1.2}
  Dropout:
    type: Dropout
    attributes: {rate: [0.1, 0.3]}
    transitions: {Conv: 1.1, Pool: 1.0, Flatten: 1.0, Norm: 1.1}
  Norm:
    type: BatchNormalization
    transitions: {Conv: 1.1, Pool: 1.1, Dropout: 1.0, Flatten: 1.0}
  Pool:
    type: Pool2D
    attributes: {pool_type: [max, average], pool_size: [2], stride: [2, 3]}
    transitions: {Conv: 1.1, Flatten: 1.0, Norm: 1.1}
  Flatten:
    type: Flatten
    transitions: {Dense: 1.0, Output: 0.8, FlatNorm: 0.9}
  Dense:
    type: Dense
    attributes: {output_size: [64, 128], activation: [ReLU, Sigmoid]}
    transitions: {Dense: 0.8, FlatDropout: 1.2, FlatNorm: 1.2, Output: 1.0}
  FlatDropout:
    type: Dropout
    attributes: {rate: [0.1, 0.3]}
    transitions: {Dense: 1.0, FlatNorm: 1.0, Output: 0.9}
  FlatNorm:
    type: BatchNormalization
    transitions: {Dense: 1.1, FlatDropout: 1.1, Output: 0.9}
  Output:
    type: Output
