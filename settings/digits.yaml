# scikit-learn's 8×8 digits: a real search with no download.
extends: images

DeepSwarm:
  data: {source: digits}
  time: 40s
