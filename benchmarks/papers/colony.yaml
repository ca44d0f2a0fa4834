# The paper's colony on our trainer, small enough for two cores.
DeepSwarm:
  time:
  max_depth: 5
  data: {validation_split: 0.25}
  aco: {ant_count: 4, rounds: 5, depth: progressive, guided: false, pheromone: {deposit: score}}
  backend: {epochs: 1, batch_size: 64}
  final: {epochs: 3, finalists: 0, augment: {}}

Nodes:
  Input: {type: Input, transitions: {Block: 1.0}}
  Block:
    type: ConvBlock
    attributes: {filter_count: [8, 16, 32], kernel_size: [1, 3], pool: [max, none]}
    transitions: {Block: 1.2, Dropout: 1.0, Flatten: 0.8}
  Dropout: {type: Dropout, attributes: {rate: [0.1, 0.3]}, transitions: {Block: 1.2, Flatten: 0.8}}
  Flatten: {type: Flatten, transitions: {Dense: 1.0, Output: 0.8}}
  Dense: {type: Dense, attributes: {output_size: [32, 64]}, transitions: {Output: 1.0}}
  Output: {type: Output}
