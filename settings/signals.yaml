# 1-D signals. These nodes are used when signals come with no Nodes of their own.
# Every key is described in docs/settings.md.
DeepSwarm:
  time: 10m
  backend:
    learning_rate: [0.006, 0.003, 0.012]
    augmentation: [none, shifts, cutout]

Nodes:
  Input:
    type: Input
    attributes: {downscale: [1, 4, 16]}  # never to under 28 samples
    transitions: {Narrow: 1.0, Scales: 0.8, View: 0.5, Filters: 1.5, Random: 0.3}

  View:
    type: View
    attributes: {kind: [standardised, differences, spectrum]}
    transitions: {Narrow: 1.0, Scales: 1.0}

  Scales:  # sees short and long shapes at once
    type: MultiScaleBlock
    attributes: {filter_count: [32, 64], kernel_size: [5, 9], pool: [max, none]}
    transitions: {Scales: 1.0, Wide: 1.0, GlobalPool: 0.8}

  Narrow:  # kernels over 14 wide are many times slower on a CPU
    type: ConvBlock  # convolution, pool if chosen, batch norm, ReLU
    attributes: {filter_count: [16, 32], kernel_size: [5, 9, 13], pool: [max, average, none]}
    transitions: {Narrow: 1.0, Wide: 1.0}

  Wide:
    type: ConvBlock
    attributes: {filter_count: [48, 64, 96], kernel_size: [3, 5, 9], pool: [max, none], dilation: [1, 3]}
    transitions: {Wide: 1.2, Residual: 0.8, GlobalPool: 1.0, Flatten: 0.8}

  Residual:
    type: ResidualBlock
    attributes: {kernel_size: [3, 7]}
    transitions: {Wide: 1.0, GlobalPool: 1.0}

  GlobalPool:  # what happens, wherever it happens
    type: GlobalPool
    attributes: {pool_type: [average, max]}
    transitions: {Output: 1.0}

  Flatten:  # where it happens matters too
    type: Flatten
    transitions: {Dropout: 1.0, Output: 1.0}

  Dropout:
    type: Dropout
    attributes: {rate: [0.2, 0.5]}
    transitions: {Output: 1.0}

  Filters:  # frozen, so they are computed once for all trials
    type: FilterBank
    attributes:
      view: [signal, differences, spectrum, standardised, differences+differences]
      scales: [fine+coarse, fine, coarse, level, level+fine+coarse]
      pool_type: [share+excess, share, excess, share_by_quarter, excess_by_quarter, share+share_by_quarter]
      stride: [1, 4, 64]  # read fewer steps, and more signals are affordable
    transitions: {Branch: 1.5, Ridge: 1.0}

  Random:  # frozen too, and sees where things happen
    type: RandomFeatures
    attributes: {output_size: [512], scale: [1.0, 4.0]}
    transitions: {Branch: 1.0, Ridge: 1.0}

  Branch:  # back to the input; the branches are joined before the head
    type: Branch
    transitions: {Filters: 1.0, Random: 0.3, Ridge: 0.3}

  Ridge:  # the output layer is solved for, in milliseconds
    type: Ridge
    attributes: {penalty: [0.3, 0.01, 0.03, 0.1, 1.0, 3.0, 10.0]}
    transitions: {Output: 1.0}

  Output:
    type: Output

# The fitted ones come first, in turn. The first trained trial is the one whose view covers the signal best.
# Values are in the order of the attributes.
Starts:
  - Narrow(32, 9, max) Wide(64, 5, max) Wide(64, 5, none) Wide(96, 3, none) GlobalPool(average)
  - Narrow(32, 9, max) Narrow(32, 9, max) Wide(64, 9, max) Wide(64, 5, max) Wide(96, 5, none) GlobalPool(average)
  - Narrow(16, 13, max) Narrow(32, 9, max) Narrow(32, 9, max) Wide(64, 9, max) Wide(64, 9, max) Wide(96, 9, none) GlobalPool(average)
  - Input(16) Narrow(16, 13, max) Narrow(32, 9, max) Narrow(32, 9, max) Wide(64, 9, max) Wide(64, 9, max) GlobalPool(average)
  - Filters(signal) Ridge
  - Filters(signal) Branch Filters(differences) Ridge
  - Filters(signal) Branch Filters(differences) Branch Filters(spectrum) Ridge
  - Filters(signal, level+fine+coarse, share+share_by_quarter) Branch Filters(differences, fine+coarse, share+share_by_quarter) Ridge
