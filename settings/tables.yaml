# Tables and other flat features. These nodes are used when they come with no Nodes of their own.
# Every key is described in docs/settings.md.
DeepSwarm:
  time: 10m
  backend:
    learning_rate: [0.006, 0.002, 0.015]
    weight_decay: [auto, 0.01, 0.3]

Nodes:
  Input:
    type: Input
    attributes:
      crosses: [true, false]  # target means of two or three columns together, where the data shows any
      target: [plain, log]  # log is offered only for skewed amounts
    transitions: {Ramps: 1.5, Waves: 0.7, Dense: 0.7, Random: 1.0, Ridge: 0.3, Output: 0.3}  # the last two are linear

  Ramps:  # with no sizes it is frozen, and Ridge can follow
    type: PiecewiseLinear
    attributes: {bins: [8, 16, 32], size: [0, 4, 8], level_size: [0, 4]}
    transitions: {Dense: 1.5, Ridge: 1.0, Random: 0.7, Branch: 0.7}

  Waves:
    type: Periodic
    attributes: {frequencies: [8, 16], scale: [0.1, 0.3, 1.0], size: [0, 4, 8], level_size: [0, 4]}
    transitions: {Dense: 1.5, Ridge: 0.5, Branch: 0.5}

  Dense:
    type: Dense
    attributes:
      output_size: [32, 64, 128, 256]
      activation: [ReLU, SiLU]
      dropout: [0.0, 0.1, 0.3]
    transitions: {Dense: 1.2, Skip: 0.8, Output: 1.0}

  Skip:  # adds what went into an earlier layer
    type: Skip
    attributes: {span: [1, 2]}
    transitions: {Dense: 1.0, Output: 1.0}

  Random:  # frozen, so it is computed once for all trials
    type: RandomFeatures
    attributes: {output_size: [512], scale: [0.5, 1.0, 2.0, 4.0], activation: [ReLU, tanh], seed: [0, 1]}
    transitions: {Ridge: 1.2, Branch: 1.0}

  Branch:  # back to the input; the branches are joined before the head
    type: Branch
    transitions: {Random: 1.0, Ramps: 0.7, Ridge: 1.0}

  Ridge:  # the output layer is solved for, in milliseconds
    type: Ridge
    attributes: {penalty: [0.3, 0.01, 0.03, 0.1, 1.0, 3.0, 10.0]}
    transitions: {Output: 1.0}

  Output:
    type: Output

# Each of these has its turn, unless it is too large for the time. Values are in the order of the attributes.
Starts:
  - Ramps(16, 4, 0) Dense(128, silu, 0.1) Dense(64, silu, 0.0)
  - Input(false) Ramps(32, 8, 0) Dense(128, relu, 0.0) Dense(128, relu, 0.0)
  - Dense(128, silu, 0.3) Dense(64, silu, 0.1)
  - Ramps(16, 0, 0) Ridge
  - Input(false, plain) Ramps(8, 0, 0) Random(512, 1.0, relu) Branch Ramps(32, 0, 0) Ridge
  - Random(512, 1.0, relu) Branch Ridge
