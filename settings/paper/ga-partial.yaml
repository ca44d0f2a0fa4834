# The genetic search of Strauch and Grundy 2021, with partial training.
# All of our additions are off. It takes GPU-days: try --dry-run.
extends: ga-base

DeepSwarm:
  partial: {schedule: linear, first: 0.5, last: 1.1667}  # 30 to 70 epochs
