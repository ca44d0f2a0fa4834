# The genetic search of Strauch and Grundy 2021, without its speed-ups.
# All of our additions are off. It takes GPU-days: try --dry-run.
DeepSwarm:
  data: {source: cifar10, validation_split: 0.1, folds: 1, class_weight: none, split: random}
  time:
  strategy: ga
  metrics: accuracy
  max_depth: 200
  pretrained: false
  max_parameters:
  reuse_weights: false
  max_weights_mb: 5000
  ga:
    population: 20
    generations: 20
    tournament: 2
    crossover: 0.9
    mutation: 0.2
    mutations: {insert: 0.7, insert_pool: 0.1, remove: 0.1, alter: 0.1}
    elites: 1
    first_depth: [10, 120]
    guided: false
  backend:
    recipe: plain
    precision: float32
    optimizer: {name: sgd, momentum: 0.9}
    learning_rate: 0.1
    rate_drops: {1: 0.9, 26: 0.9, 43: 0.9}
    epochs: 60
    batch_size: 50
    patience:
  penalty: {kind: none}
  partial: {schedule: flat}
  final: {epochs: 0, finalists: 0, resize: false, mirror: false, augment: {}}

# A heuristic of 0 is taken only to complete a network, which keeps the head outside the genome.
Nodes:
  Input:
    type: Input
    transitions: &next {Skip: 1.0, Pool: 1.0, Output: 0}
  Skip:
    type: SkipLayer
    attributes: {filter_count: [64, 128, 256], second_filter_count: [64, 128, 256]}
    transitions: *next
  Pool:
    type: Pool2D
    attributes: {pool_type: [max, average]}
    transitions: *next
  Output:
    type: Output
