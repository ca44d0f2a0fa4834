"""Keras chooses its backend once, so each runs in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_training_loop_passes_its_checks(backend):
    command = [sys.executable, "-m", "pytest", Path(__file__).with_name("backend_checks.py")]
    environment = os.environ | {"KERAS_BACKEND": backend, "JAX_PLATFORMS": "cpu", "PYTEST_ADDOPTS": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
