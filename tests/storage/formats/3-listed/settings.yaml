DeepSwarm:
  save_folder: null
  time: null
  trials: 2
  strategy: aco
  seed: 0
  metrics: null
  max_depth: 2
  pretrained: true
  max_parameters: 3000
  max_multiply_adds: null
  max_size: null
  max_latency: null
  cells: null
  reuse_weights: true
  reuse_patience: 2
  max_weights_mb: 500.0
  baseline: null
  from_run: null
  workers: 1
  isolate: null
  ray: null
  spatial_nodes: null
  flat_nodes: null
  data:
    source: null
    target:
    - shade
    task: null
    group: null
    split: auto
    date: null
    validation_split: null
    folds: 1
    class_weight: auto
    image_size: null
    signal_length: null
    series: null
    step: null
    window: null
    test: null
    kind: null
    weight: null
    ignore: []
    keep: []
    encoding: null
    header: null
    sheet: null
    decimal: null
    day_first: null
  aco:
    ant_count: 4
    greediness: 0.5
    beta: 1.0
    depth: paced
    rounds: null
    guided: true
    pheromone:
      start: 0.1
      decay: 0.1
      evaporation: 0.1
      deposit: rank
      verbose: false
  ga:
    population: null
    generations: null
    tournament: 2
    crossover: 0.9
    mutation: 0.2
    mutations:
      insert: 0.7
      insert_pool: 0.1
      remove: 0.1
      alter: 0.1
    elites: 1
    first_depth: null
    guided: true
  backend:
    recipe: fast
    optimizer: null
    learning_rate: null
    weight_decay: null
    augmentation: null
    rate_drops: {}
    epochs: 3.0
    batch_size: null
    patience: 5
    loss: null
    precision: auto
    jit_compile: auto
    device_data_mb: 0.0
    timeout: null
    verbose: false
  partial:
    schedule: flat
    first: 0.25
    last: 1.0
  penalty:
    kind: none
    weight: 0.01
    per_hour: null
    charge: rate
  final:
    share: 0.75
    epochs: 2.0
    finalists: 0
    resize: true
    augment: auto
    mirror: true
    ensemble: null
Nodes:
  Input:
    type: Input
    attributes: {}
    transitions:
      Conv: 1.0
  Conv:
    type: ConvBlock
    attributes:
      filter_count:
      - 2
      - 3
      - 4
    transitions:
      Pool: 1.0
  Pool:
    type: GlobalPool
    attributes: {}
    transitions:
      Output: 1.0
  Output:
    type: Output
    attributes: {}
    transitions: {}
Starts: []
