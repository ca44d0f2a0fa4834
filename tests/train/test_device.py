import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import keras
import pytest
import tensorflow as tf

from deepswarm_tf.startup import import_keras, muted_stderr
from deepswarm_tf.train import device

LISTING = """\
GPU 0: Tesla T4 (UUID: GPU-aa11-0)
GPU 1: NVIDIA L4 (UUID: GPU-aa22-1)
GPU 2: NVIDIA A100 (UUID: GPU-bb33-2)
  MIG 3g.20gb     Device  0: (UUID: MIG-cc44-0)
  MIG 1g.5gb      Device  1: (UUID: MIG-dd55-1)
"""
LARGE, SMALL = "NVIDIA A100 MIG 3g.20gb", "NVIDIA A100 MIG 1g.5gb"


@pytest.fixture
def driver(monkeypatch):
    """The driver lists GPUs, and TensorFlow has none."""
    monkeypatch.setattr(device, "_driver_listing", lambda: LISTING)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, {"GPU-aa11-0": "Tesla T4", "GPU-aa22-1": "NVIDIA L4", "MIG-cc44-0": LARGE, "MIG-dd55-1": SMALL}),
        ("1,0", {"1": "NVIDIA L4", "0": "Tesla T4"}),
        ("GPU-aa2, 0", {"GPU-aa2": "NVIDIA L4", "0": "Tesla T4"}),
        ("MIG-dd55-1", {"MIG-dd55-1": SMALL}),
        ("1,-1,0", {"1": "NVIDIA L4"}),
        ("GPU-aa", {}),
        ("7,0", {}),
        ("-1", {}),
        ("", {}),
    ],
)
def test_visible_devices_are_read_as_cuda_reads_them(driver, monkeypatch, visible, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert list(device.gpus().items()) == list(expected.items())


def test_a_driver_that_hangs_lists_nothing(monkeypatch):
    def hang(command, timeout, **options):
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(device.shutil, "which", str)
    monkeypatch.setattr(subprocess, "run", hang)
    assert device._driver_listing.__wrapped__() == ""


def test_the_device_is_the_one_that_tensorflow_has(driver, monkeypatch):
    assert (device.keras_sees_gpu(), device.device_name()) == (False, device.cpu_name())
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["/physical_device:GPU:0"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda found: {"device_name": "NVIDIA L4"})
    assert (device.keras_sees_gpu(), device.device_name()) == (True, "NVIDIA L4")
    assert device.unused_gpu_advice(device.device_name()) is None


@pytest.mark.parametrize(
    ("backend", "attributes", "name"),
    [
        ("jax", {"platform": "gpu", "device_kind": "NVIDIA L4"}, "NVIDIA L4"),
        ("jax", {"platform": "cpu"}, None),
        ("torch", {"type": "cuda"}, "NVIDIA L4"),
        ("torch", {"type": "mps"}, "MPS"),
        ("torch", {"type": "cpu"}, None),
    ],
)
def test_other_backends_are_asked_where_a_tensor_goes(driver, monkeypatch, backend, attributes, name):
    torch = SimpleNamespace(cuda=SimpleNamespace(get_device_name=lambda found: "NVIDIA L4"))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    monkeypatch.setattr(keras.ops, "zeros", lambda shape: SimpleNamespace(device=SimpleNamespace(**attributes)))
    assert (device.keras_sees_gpu(), device.device_name()) == (name is not None, name or device.cpu_name())


@pytest.mark.parametrize(
    ("system", "backend", "command"),
    [
        ("Linux", None, 'run: pip install "tensorflow[and-cuda]"'),
        ("Linux", "jax", 'run: pip install --upgrade "jax[cuda12]"'),
        ("Linux", "torch", "run: pip install --force-reinstall torch"),
        ("Windows", None, 'in WSL2: pip install "tensorflow[and-cuda]"'),
        ("Windows", "torch", "--index-url https://download.pytorch.org/whl/cu128"),
    ],
)
def test_an_unused_gpu_gets_the_command_that_mends_it(driver, monkeypatch, tmp_path, system, backend, command):
    monkeypatch.delitem(sys.modules, "keras")
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(device.platform, "system", lambda: system)
    if backend:
        (tmp_path / "keras.json").write_text(f'{{"backend": "{backend}"}}')
    advice = device.unused_gpu_advice(device.cpu_name())
    assert "Tesla T4" in advice and advice.endswith(command)
    assert "keras" not in sys.modules


def test_a_gpu_hidden_on_purpose_gets_no_advice(driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert device.unused_gpu_advice(device.cpu_name()) is None


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (tf.errors.InternalError(None, None, "Failed copying input tensor: Dst tensor is not initialized."), True),
        (tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"), True),
        (RuntimeError("RESOURCE_EXHAUSTED: Out of memory"), True),
        (MemoryError(), True),
        (tf.errors.InternalError(None, None, "No DNN in stream executor."), False),
    ],
)
def test_memory_errors_are_told_from_others(error, expected):
    assert device.is_out_of_memory(error) is expected


@pytest.mark.parametrize(("before", "after"), [({}, "true"), ({"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, "false")])
def test_memory_growth_is_asked_for_after_keras_is_imported(monkeypatch, before, after):
    monkeypatch.setattr(os, "environ", dict(before))
    assert import_keras() is keras
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == after


def test_stderr_returns_when_two_threads_mute_it_in_overlap(capfd):
    entered, may_leave = threading.Event(), threading.Event()

    def mute():
        with muted_stderr():
            entered.set()
            may_leave.wait()

    first = threading.Thread(target=mute)
    first.start()
    entered.wait()
    with muted_stderr():
        may_leave.set()
        first.join()
        os.write(2, b"noise")
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"
