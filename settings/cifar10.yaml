# CIFAR-10: 32×32 colour photos. This file is used when no settings and no data are given.
# Every key is described in docs/settings.md.
DeepSwarm:
  data:
    source: cifar10
  time: 20m  # for everything: start-up, search, final training, saving
  strategy: aco  # or ga, or random
  max_depth: 10
  aco:
    ant_count: 4  # ants in a round
    greediness: 0.5  # 0 explores, 1 always takes the strongest trail
  backend:
    augmentation: [none, flips, shifts, flips+shifts]  # learning_rate, weight_decay and batch_size can be lists too

# An ant starts at the input and follows transitions; a larger number makes a step likelier.
# At each node it picks one value for every attribute. Shape and classes come from the data.
# The winner is widened or narrowed to suit the time that it gets, so proportions matter most.
Nodes:
  Input:
    type: Input
    attributes: {downscale: [1, 2, 4]}  # never to under 28 pixels
    transitions: {White: 1.0, Narrow: 1.0}

  White:  # frozen: turns each 2×2 patch into uncorrelated edge and colour channels
    type: Whitening
    transitions: {Narrow: 1.0}

  Narrow:  # few filters while the image is large
    type: ConvBlock  # convolution, pool if chosen, batch norm, ReLU
    attributes: {filter_count: [16, 32], pool: [max, none]}
    transitions: {Narrow: 0.8, Middle: 1.2}

  Middle:
    type: ConvBlock
    attributes: {filter_count: [48, 64], pool: [max, none]}
    transitions: {Middle: 1.0, Residual: 0.8, Wide: 1.2}

  Wide:
    type: ConvBlock
    attributes: {filter_count: [96, 128], pool: [max, none]}
    transitions: {Wide: 1.0, Residual: 0.8, GlobalPool: 1.2, Flatten: 0.8}

  Residual:  # two convolutions, added to their input
    type: ResidualBlock
    transitions: {Middle: 1.0, Wide: 1.0, GlobalPool: 1.0}

  GlobalPool:
    type: GlobalPool
    attributes: {pool_type: [max, average]}
    transitions: {Output: 1.0}

  Flatten:
    type: Flatten
    transitions: {Dropout: 1.0, Output: 1.0}

  Dropout:
    type: Dropout
    attributes: {rate: [0.1, 0.3]}
    transitions: {Output: 1.0}

  Output:
    type: Output

# The first trial is the one of these whose view covers the image best. Values are in the order of the attributes.
Starts:
  - White Narrow(16, max) Middle(48, max) Middle(48, none) Wide(96, max) Wide(96, none) GlobalPool(max)
  - White Narrow(16, max) Middle(48, max) Wide(96, max) Residual Wide(128, none) GlobalPool(max)
  - Narrow(32, none) Middle(48, max) Wide(96, none) Wide(96, none) GlobalPool(max)
  - Narrow(32, max) Middle(48, max) Middle(48, none) Wide(96, max) Wide(96, none) GlobalPool(max)
  - Narrow(16, max) Narrow(32, max) Middle(48, max) Middle(48, none) Wide(96, max) Wide(96, none) GlobalPool(max)
  - White Narrow(32, none) Middle(48, max) Residual Wide(96, max) Residual Wide(128, max) Residual GlobalPool(max)
