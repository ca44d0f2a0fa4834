"""See what a search would see, without training: `prepare(Dataset(...), ...)`."""

from deepswarm_tf.problem.preparation import prepare
from deepswarm_tf.sources.dataset import Dataset

__all__ = ["Dataset", "prepare"]
