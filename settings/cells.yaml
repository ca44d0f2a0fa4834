# Cell search: the ants find one cell, with skips of their own placing, and it is stacked.
# Every key is described in docs/settings.md.
DeepSwarm:
  time: 10m
  cells: 3  # each copy is pooled, and twice as wide as the one before
  max_depth: 4  # nodes in the cell

Nodes:
  Input:
    type: Input
    transitions: {Conv: 1.0}

  Conv:
    type: ConvBlock
    attributes: {filter_count: [16, 32], kernel_size: [1, 3]}
    transitions: {Conv: 1.0, Separable: 0.8, Skip: 1.0, GlobalPool: 1.0}

  Separable:
    type: SeparableConv2D
    attributes: {filter_count: [16, 32], kernel_size: [3, 5]}
    transitions: {Conv: 1.0, Skip: 1.2, GlobalPool: 1.0}

  Skip:  # adds what went into the node `span` places back, matched in shape
    type: Skip
    attributes: {span: [1, 2, 3]}
    transitions: {Conv: 1.0, GlobalPool: 1.0}

  GlobalPool:
    type: GlobalPool
    attributes: {pool_type: [max, average]}
    transitions: {Output: 1.0}

  Output:
    type: Output
