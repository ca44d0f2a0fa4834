"""What this machine computes with. A GPU that the driver lists is not always one that Keras can use."""

import json
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.startup import import_keras

_DRIVER_SECONDS = 20  # nvidia-smi can hang on a faulty GPU
# Of input, over all the training rows. A convolution does hundreds of times a dense layer's work on each value.
_MIN_ACCELERATOR_VALUES = {"signal": 2_000_000, "flat": 20_000_000}
_CPU_PROBE_SIDE, _ACCELERATOR_PROBE_SIDE, _PROBE_PRODUCTS, _PROBE_TIMINGS = 512, 4096, 8, 4
_CUDA_INSTALLS = {
    "tensorflow": 'pip install "tensorflow[and-cuda]"',
    "jax": 'pip install --upgrade "jax[cuda12]"',
    "torch": "pip install --force-reinstall torch",
}


@cache
def _cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def cpu_name() -> str:
    found = re.search(r"model name\s*:\s*(.+)", _cpu_info())
    return found[1] if found else platform.processor() or platform.machine()


def benefits_from_accelerator(problem: Problem) -> bool:
    """On small tables and signals, a GPU takes longer to compile a network than a CPU takes to train it."""
    value_count = len(problem.train) * math.prod(problem.shape)
    return problem.kind == "image" or bool(problem.codec.files) or value_count >= _MIN_ACCELERATOR_VALUES[problem.kind]


def cpu_has_bfloat16() -> bool:
    return bool(re.search(r"\b(avx512|amx)_bf16\b", _cpu_info()))


@cache
def _driver_listing() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    try:
        return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=_DRIVER_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def gpus() -> dict[str, str]:
    """The NVIDIA GPUs that CUDA may use, in its order: identifier for CUDA_VISIBLE_DEVICES → name.

    This asks the driver and needs no Keras. Whether Keras can use them is `keras_sees_gpu`.
    """
    usable: dict[str, str] = {}
    by_index: dict[str, str] = {}
    by_uuid: dict[str, str] = {}
    cards = re.findall(r"^GPU (\d+): (.+) \(UUID: (\S+)\)((?:\n[ \t]+MIG .*)*)", _driver_listing(), re.MULTILINE)
    for index, name, uuid, below in cards:
        instances = {mig: f"{name} MIG {size}" for size, mig in re.findall(r"MIG (\S+) .*\(UUID: (\S+)\)", below)}
        by_index[index] = name
        by_uuid |= {uuid: name, **instances}
        usable |= instances or {uuid: name}  # a card that is divided by MIG cannot be used whole
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return usable
    # Entries are kept as written: CUDA numbers unlike cards fastest first, and nvidia-smi by their slots.
    visible = {}
    for entry in map(str.strip, os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
        matches = [
            name for uuid, name in by_uuid.items() if entry.startswith(("GPU-", "MIG-")) and uuid.startswith(entry)
        ]
        if entry not in by_index and len(matches) != 1:
            break  # CUDA ignores everything from the first invalid entry on, such as -1
        visible[entry] = by_index.get(entry) or matches[0]
    return visible


def _keras_gpu_name() -> str | None:
    keras = import_keras()
    if keras.backend.backend() == "tensorflow":
        config = sys.modules["tensorflow"].config
        found = config.get_visible_devices("GPU")
        return config.experimental.get_device_details(found[0]).get("device_name", "GPU") if found else None
    if keras.backend.backend() == "jax":
        device = keras.ops.zeros(1).device
        return None if device.platform == "cpu" else device.device_kind
    if keras.backend.backend() == "torch":
        device = keras.ops.zeros(1).device
        if device.type == "cuda":
            return sys.modules["torch"].cuda.get_device_name(device)
        return None if device.type == "cpu" else device.type.upper()
    return None


def gpu_has_bfloat16() -> bool:
    """NVIDIA's have it from compute capability 8.0. Imports Keras."""
    keras = import_keras()
    if keras.backend.backend() == "tensorflow":
        config = sys.modules["tensorflow"].config
        details = config.experimental.get_device_details(config.get_visible_devices("GPU")[0])
        return details.get("compute_capability", (0, 0)) >= (8, 0)
    device = keras.ops.zeros(1).device
    if keras.backend.backend() == "jax":
        capability = re.match(r"(\d+)\.", getattr(device, "compute_capability", ""))
        return device.platform == "tpu" or bool(capability and int(capability[1]) >= 8)
    return device.type == "cuda" and sys.modules["torch"].cuda.get_device_capability(device) >= (8, 0)


def keras_sees_gpu() -> bool:
    """Imports Keras, so call it in a process that trains."""
    return _keras_gpu_name() is not None


def device_name() -> str:
    """What Keras trains on in this process."""
    return _keras_gpu_name() or cpu_name()


def measure_matmul_flops(dtype: str, is_accelerator: bool) -> float:
    """The fastest of a few timings, each of several products. Imports Keras."""
    ops, side, timings = import_keras().ops, _ACCELERATOR_PROBE_SIDE if is_accelerator else _CPU_PROBE_SIDE, []
    matrix = ops.cast(np.random.default_rng(0).standard_normal((side, side), np.float32) / side**0.5, dtype)
    for _ in range(_PROBE_TIMINGS):
        began, product = time.perf_counter(), matrix
        for _ in range(_PROBE_PRODUCTS):
            product = ops.matmul(product, matrix)
        ops.convert_to_numpy(product[0])  # waits for the device
        timings.append(time.perf_counter() - began)
    return float(f"{2 * side**3 * _PROBE_PRODUCTS / min(timings):.3g}")


def is_out_of_memory(error: BaseException) -> bool:
    """Each backend has its own class for it. JAX has only a message, as has TensorFlow for a failed copy to a GPU."""
    named = type(error).__name__.startswith(("ResourceExhausted", "OutOfMemory"))
    worded = str(error).startswith("RESOURCE_EXHAUSTED") or "Dst tensor is not initialized" in str(error)
    return named or worded or isinstance(error, MemoryError)


def unused_gpu_advice(device_in_use: str) -> str | None:
    """What to tell a user who has a GPU, if a training ran on `device_in_use` and that is the CPU. Needs no Keras."""
    if device_in_use != cpu_name() or not gpus():
        return None
    backend = _backend_name()
    if backend not in _CUDA_INSTALLS:
        return None
    if platform.system() != "Windows":
        remedy = f"To use it, run: {_CUDA_INSTALLS[backend]}"
    elif backend == "torch":
        remedy = f"To use it, run: {_CUDA_INSTALLS[backend]} --index-url https://download.pytorch.org/whl/cu128"
    else:
        remedy = f"On Windows it needs WSL2. Run `wsl --install`, and in WSL2: {_CUDA_INSTALLS[backend]}"
    gpu = next(iter(gpus().values()))
    return f"Training is on the CPU, because Keras's {backend} backend cannot see this machine's {gpu}. {remedy}"


def _backend_name() -> str:
    """The backend that Keras has chosen, or would choose."""
    if "keras" in sys.modules:
        return import_keras().backend.backend()
    if chosen := os.environ.get("KERAS_BACKEND"):
        return chosen
    try:
        settings = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
        return json.loads(settings.read_bytes()).get("backend", "tensorflow")
    except (OSError, ValueError):
        return "tensorflow"
