# The paper's genetic search on our trainer, small enough for two cores.
DeepSwarm:
  time:
  strategy: ga
  max_depth: 6
  reuse_weights: false
  data: {validation_split: 0.25}
  ga: {population: 6, generations: 5, first_depth: [3, 6], guided: false}
  backend: {epochs: 3, batch_size: 64, patience: }
  final: {epochs: 0, finalists: 0, augment: {}}

Nodes:
  Input: {type: Input, transitions: &next {Skip: 1.0, Pool: 1.0, Output: 0}}
  Skip: {type: SkipLayer, attributes: {filter_count: [8, 16, 32], second_filter_count: [8, 16, 32]}, transitions: *next}
  Pool: {type: Pool2D, attributes: {pool_type: [max, average]}, transitions: *next}
  Output: {type: Output}
