"""Times one example on one core. None of it needs Keras or TensorFlow."""

import statistics
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np

from deepswarm_tf.startup import muted_stderr

_ROUNDS, _FEWEST_CALLS = 5, 3
# A convolution's side, its channels, and the milliseconds that space/export_cost.py takes for usual.
_THIN, _WIDE = (64, 1, 0.018), (16, 64, 0.022)
_WIDE_ARITHMETIC = 0.45  # of its usual time
_PROBE_SECONDS = 0.02


def median_ms(call: Callable[[], object], seconds: float = 0.25) -> float:
    """The lowest median of a few rounds, since other work on the machine can only add to it."""
    medians = []
    for _ in range(_ROUNDS):
        times, ends = list[float](), time.perf_counter() + seconds / _ROUNDS
        while (began := time.perf_counter()) < ends or len(times) < _FEWEST_CALLS:
            call()
            times.append(time.perf_counter() - began)
        medians.append(statistics.median(times))
    return 1000 * min(medians)


def litert_ms(content: bytes, example: np.ndarray, seconds: float = 0.25) -> float:
    """From handing over the example to having the outputs."""
    from ai_edge_litert.interpreter import Interpreter

    with muted_stderr():  # it announces its delegate
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()
    entry, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    batch = np.asarray(example, entry["dtype"]).reshape(entry["shape"])

    def call() -> object:
        interpreter.set_tensor(entry["index"], batch)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return median_ms(call, seconds)


def has_litert() -> bool:
    return find_spec("ai_edge_litert") is not None


def litert_slowness() -> float:
    """This machine's milliseconds for each estimated one."""
    return _slowness(*_THIN)


def litert_arithmetic() -> float:
    """How much slower still its multiply-adds are. Only some processors have instructions for those in int8."""
    return round(1 + max(0.0, _slowness(*_WIDE) / litert_slowness() - 1) / _WIDE_ARITHMETIC, 3)


@cache
def _slowness(side: int, channels: int, usual_ms: float) -> float:
    """Without LiteRT, estimates stay nominal. Only a limit on the export needs them to be measured."""
    if not has_litert():
        return 1.0
    return round(litert_ms(_probe(side, channels), np.zeros((side, side, channels)), _PROBE_SECONDS) / usual_ms, 3)


def _probe(side: int, channels: int) -> bytes:
    """One int8 convolution, written directly: the converter would take seconds."""
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools.flatbuffer_utils import convert_object_to_bytearray

    def tensor(shape: list[int], kind: int, buffer: int = 0) -> object:
        scale = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
        return schema.TensorT(shape=shape, type=kind, buffer=buffer, quantization=scale)

    image, kernel = [1, side, side, channels], [channels, 3, 3, channels]
    int8, code = schema.TensorType.INT8, schema.BuiltinOperator.CONV_2D
    convolution = schema.OperatorT(
        inputs=[0, 1, 2],
        outputs=[3],
        builtinOptionsType=schema.BuiltinOptions.Conv2DOptions,
        builtinOptions=schema.Conv2DOptionsT(strideW=1, strideH=1),
    )
    bias = tensor([channels], schema.TensorType.INT32, 2)
    tensors = [tensor(image, int8), tensor(kernel, int8, 1), bias, tensor(image, int8)]
    contents = (None, np.ones(np.prod(kernel), np.uint8), np.zeros(4 * channels, np.uint8))
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=3)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[3], operators=[convolution])],
        buffers=[schema.BufferT(data=each) for each in contents],
    )
    return bytes(convert_object_to_bytearray(model))
