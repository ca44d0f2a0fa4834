"""KerasTuner's own tests of `RandomSearch`, with one of our tuners in its place. Other arguments go to pytest.

python -m benchmarks.tuner_upstream --clone <a clone of keras-team/keras-tuner> --tuner AntColony
"""

import argparse
import importlib
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import keras_tuner
import pytest

import deepswarm_tf.tuner

TESTS = ("engine/tuner_test.py", "tuners/randomsearch_test.py")
# The tests import these as they lie in the repository. The wheel has them under `src`.
MODULES = ("backend", "errors", "utils", "engine.tuner", "engine.tuner_utils", "tuners.randomsearch")


class Seeded:
    @pytest.fixture(autouse=True)
    def seed(self) -> None:
        keras.utils.set_random_seed(0)


def rebind(tuner: type[deepswarm_tf.tuner.tuners.StrategyTuner]) -> None:
    for name in MODULES:
        module = sys.modules[f"keras_tuner.{name}"] = importlib.import_module(f"keras_tuner.src.{name}")
        parent, _, child = f"keras_tuner.{name}".rpartition(".")
        setattr(sys.modules[parent], child, module)
    for module in (keras_tuner, keras_tuner.tuners, keras_tuner.tuners.randomsearch):
        module.RandomSearch = tuner
    for module in (keras_tuner.oracles, keras_tuner.tuners.randomsearch):
        module.RandomSearchOracle = tuner.oracle_type


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path, required=True)
    parser.add_argument("--tuner", choices=["AntColony", "Genetic"], default="AntColony")
    options, for_pytest = parser.parse_known_args()
    rebind(getattr(deepswarm_tf.tuner, options.tuner))
    with tempfile.TemporaryDirectory() as folder:
        for name in TESTS:  # where they lie, they would import the clone's own package
            shutil.copy(options.clone / "keras_tuner" / name, folder)
        sys.exit(pytest.main([folder, "--rootdir", folder, *for_pytest], plugins=[Seeded()]))


if __name__ == "__main__":
    main()
