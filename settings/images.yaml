# Any images. These nodes are used when images come with no Nodes of their own.
# Every key is described in docs/settings.md.
DeepSwarm:
  time: 10m  # for everything: start-up, search, final training, saving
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
    transitions: {White: 1.0, Narrow: 1.0, Frozen: 1.0, Tuned: 1.0, TunedOnGpu: 1.0}

  Frozen:  # computed once for all trials. Each backbone is judged on a sample first, in this order
    type: Pretrained
    attributes:
      backbone: [dinov2_small, mobilenetv3_large, resnet18, mobilenetv3_small]
      resolution: [84, 112, 140, 168, 224]
      stages: [2+3+4, 4, 3, 3+4, 1+2+3+4, 2+3, 1+2]
      pool_type: [average+summary, average, summary, max, grid, average+max+summary, grid+summary]
    transitions: {Ridge: 1.0, Branch: 1.0}

  Branch:  # back to the input; the branches are joined before the head
    type: Branch
    transitions: {Frozen: 1.0}

  Ridge:  # the output layer is solved for, in milliseconds
    type: Ridge
    attributes: {penalty: [0.3, 0.01, 0.03, 0.1, 1.0, 3.0], mirror: [false, true]}
    transitions: {Output: 1.0}

  Tuned:  # of these families, ResNet trains fastest on a CPU
    type: Pretrained
    attributes: {backbone: [resnet18], resolution: [64, 96, 128, 160, 224], stages: [3, 4], tune: [all, last]}
    transitions: {Output: 1.0}

  TunedOnGpu:  # the strongest backbone, whole. A run on a CPU skips it
    type: Pretrained
    attributes: {backbone: [dinov2_small], resolution: [112, 224], pool_type: [average+summary], tune: [all]}
    transitions: {Output: 1.0}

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

# Without pretrained weights, the first trial is the one of these whose view covers the image best.
# Values are in the order of the attributes.
Starts:
  - White Narrow(16, max) Middle(48, max) Middle(48, none) Wide(96, max) Wide(96, none) GlobalPool(max)
  - White Narrow(16, max) Middle(48, max) Wide(96, max) Residual Wide(128, none) GlobalPool(max)
  - Narrow(32, none) Middle(48, max) Wide(96, none) Wide(96, none) GlobalPool(max)
  - Narrow(32, max) Middle(48, max) Middle(48, none) Wide(96, max) Wide(96, none) GlobalPool(max)
  - Narrow(16, max) Narrow(32, max) Middle(48, max) Middle(48, none) Wide(96, max) Wide(96, none) GlobalPool(max)
  - White Narrow(32, none) Middle(48, max) Residual Wide(96, max) Residual Wide(128, max) Residual GlobalPool(max)
