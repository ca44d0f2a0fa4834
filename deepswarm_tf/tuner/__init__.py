"""The colony and the genetic search, in place of KerasTuner's tuners and oracles."""

try:
    import keras_tuner  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"deepswarm_tf.tuner needs KerasTuner ({error}): pip install keras-tuner six tensorboard"
    ) from error

from deepswarm_tf.tuner.oracles import AntColonyOracle, GeneticOracle
from deepswarm_tf.tuner.tuners import AntColony, Genetic

__all__ = ["AntColony", "AntColonyOracle", "Genetic", "GeneticOracle"]
