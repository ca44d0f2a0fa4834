# The genetic search of Strauch and Grundy 2021, with its wall-time penalty.
# All of our additions are off. It takes GPU-days: try --dry-run.
extends: ga-base

DeepSwarm:
  penalty: {kind: time, per_hour: 0.05, charge: total}
