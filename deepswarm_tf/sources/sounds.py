"""Sound files → mono waveforms of one rate and length, each followed by NaN."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from deepswarm_tf.sources.decoding import Decoded, in_batches
from deepswarm_tf.sources.resampling import resampled
from deepswarm_tf.sources.signals import usual_length
from deepswarm_tf.wording import counted, some

_HIGHEST_RATE = 16_000  # Hz, as is usual for speech and everyday sounds
_LONGEST_SECONDS = 30
_PROBED_FILES = 1000
_BLOCK_FRAMES = 1 << 20


def choose_rate_and_length(paths: Sequence[str]) -> tuple[int, int]:
    """The commonest rate, and how many samples hold all but the outliers at that rate."""
    import soundfile

    headers = []
    for path in paths[:: max(1, len(paths) // _PROBED_FILES)]:
        # One that fails is named later, when it fails to decode.
        with suppress(OSError, soundfile.SoundFileError), soundfile.SoundFile(path) as sound:
            headers += [(sound.samplerate, sound.frames)] if sound.frames else []
    if not headers:
        return _HIGHEST_RATE, 1
    rate = min(Counter(own for own, _ in headers).most_common(1)[0][0], _HIGHEST_RATE)
    return rate, usual_length(min(-(-frames * rate // own), _LONGEST_SECONDS * rate) for own, frames in headers)


def _waveform(path: str, rate: int) -> np.ndarray:
    import soundfile

    blocks = []
    with soundfile.SoundFile(path) as sound:
        while len(block := sound.read(_BLOCK_FRAMES, "float32", always_2d=True)):
            blocks.append(block.mean(axis=1))
    if not blocks or not np.isfinite(wave := np.concatenate(blocks)).all():
        raise ValueError("it holds no sound")
    if sound.samplerate != rate:
        wave = resampled(wave, sound.samplerate, rate)
    return wave / max(1.0, np.abs(wave).max())  # files of floats, and resampling, can overshoot


def _loudest(wave: np.ndarray, length: int) -> np.ndarray:
    energy = np.append(0, np.cumsum(wave**2, dtype=np.float64))
    within = energy[length:] - energy[:-length]
    # A short sound amid silence fits in many stretches. The middle one keeps its onset and its decay.
    best = np.flatnonzero(within >= 0.999 * within.max())
    start = best[len(best) // 2]
    return wave[start : start + length]


def decode_sounds(length: int, rate: int, paths: Sequence[str]) -> Decoded:
    import soundfile

    waves, digests, failures, cut = np.full((len(paths), length, 1), np.nan, np.float32), list[int](), {}, []
    for path in paths:
        try:
            digest, wave = zlib.crc32(Path(path).read_bytes()), _waveform(path, rate)
        except soundfile.SoundFileError:
            failures[path] = "damaged, or not WAV, FLAC, OGG, MP3 or AIFF"
            continue
        except (OSError, ValueError) as error:
            failures[path] = getattr(error, "strerror", None) or str(error)
            continue
        if len(wave) > length:
            wave = _loudest(wave, length)
            cut.append(path)
        waves[len(digests), : len(wave), 0] = wave
        digests.append(digest)
    return Decoded(paths, waves[: len(digests)], digests, failures, cut)


def decode(paths: Sequence[str], length: int, rate: int) -> Iterator[Decoded]:
    """The files in order, batch by batch, from -1 to 1. One that is too long keeps its loudest stretch."""
    return in_batches(partial(decode_sounds, length, rate), paths, (length, np.float32().itemsize))


def cut_note(paths: Sequence[str], seconds: float) -> str:
    return (
        f"Read only the loudest {seconds:.3g} s of {counted(len(paths), 'longer file')} (data.signal_length sets the "
        f"model's length): {some(paths, 3)}"
    )
