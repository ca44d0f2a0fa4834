# Sound files. These nodes are used when sounds come with no Nodes of their own.
# Every key is described in docs/settings.md.
DeepSwarm:
  time: 10m
  backend:
    learning_rate: [0.006, 0.003, 0.012]
    augmentation: [shifts+cutout, shifts, none]

Nodes:
  Input:
    type: Input
    transitions: {Mel: 1.0}

  Mel:  # from here on, a sound is a signal with a channel for each band
    type: Spectrogram
    attributes: {bands: [16, 32], depth: [40, 60]}
    transitions: {Filters: 1.5, View: 1.0, Convolution: 1.0, Scales: 0.5}

  View:  # `centred` takes away the colour of the microphone and the room
    type: View
    attributes: {kind: [centred, standardised]}
    transitions: {Convolution: 1.0, Scales: 0.5}

  Convolution:
    type: ConvBlock  # convolution, pool if chosen, batch norm, ReLU
    attributes: {filter_count: [48, 64, 96], kernel_size: [3, 5, 9], pool: [max, none]}
    transitions: {Convolution: 1.2, Scales: 0.5, GlobalPool: 1.0}

  Scales:  # sees short and long shapes at once
    type: MultiScaleBlock
    attributes: {filter_count: [64, 128], pool: [max, none]}
    transitions: {Convolution: 1.0, GlobalPool: 1.0}

  GlobalPool:
    type: GlobalPool
    attributes: {pool_type: [max, average]}
    transitions: {Output: 1.0}

  Filters:  # frozen, so they are computed once for all trials
    type: FilterBank
    attributes:
      view: [signal, centred, differences, standardised]
      scales: [level+fine+coarse, fine+coarse, fine, coarse, level]
      pool_type: [share+share_by_quarter, share+excess, share, share_by_quarter, excess_by_quarter]
    transitions: {Branch: 1.5, Ridge: 1.0}

  Branch:  # back to the input; the branches are joined before the head
    type: Branch
    transitions: {Mel: 1.0}

  Ridge:  # the output layer is solved for, in milliseconds
    type: Ridge
    attributes: {penalty: [0.3, 0.01, 0.03, 0.1, 1.0, 3.0]}
    transitions: {Output: 1.0}

  Output:
    type: Output

# The fitted ones come first, in turn. Values are in the order of the attributes.
Starts:
  - Mel Convolution(64, 5, max) Convolution(96, 5, max) Convolution(96, 5, max) Convolution(96, 5, none) GlobalPool
  - Mel Filters(signal) Ridge
