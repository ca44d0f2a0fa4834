"""A codec's large tables: hashed keys, and values as text. As JSON numbers they would take ten times the space."""

import base64

import numpy as np

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def mixed(hashes: np.ndarray) -> np.ndarray:
    return (hashes ^ hashes >> 29) * MULTIPLIER


def pack(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f2").tobytes()).decode()


def unpack(text: str, width: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, width).astype(np.float32)
