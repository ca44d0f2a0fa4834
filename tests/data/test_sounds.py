import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

from deepswarm_tf.errors import DataError, DataWarning
from deepswarm_tf.sources import sounds
from deepswarm_tf.sources.resampling import resampled


def tone(pitch, seconds, rate):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)


def fill(folder, rate=8000, count=6):
    for name, pitch in (("high", 900), ("low", 300)):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            soundfile.write(folder / name / f"{number}.wav", tone(pitch + number, 0.5 - number / 50, rate), rate)
    return folder


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("a.WAV", 44100, 2, "PCM_24"),
        ("a.wav", 4000, 3, "FLOAT"),
        ("a.flac", 22050, 2, None),
        ("a.ogg", 16000, 1, None),
        ("a.mp3", 44100, 2, None),
    ],
)
def test_every_format_gives_the_same_waveform(tmp_path, name, rate, channels, subtype):
    soundfile.write(tmp_path / name, np.tile(tone(440, 0.25, rate)[:, None], channels), rate, subtype)
    (wave,) = next(sounds.decode([str(tmp_path / name)], 3000, 8000)).examples[..., 0]
    assert wave[200:1800] == pytest.approx(tone(440, 0.25, 8000)[200:1800], abs=0.03)
    assert np.isfinite(wave[:2000]).all() and np.isnan(wave[2000:]).all()


@pytest.mark.parametrize(("rate", "read_at"), [(8000, 8000), (44100, 16000)])
def test_class_folders_of_sounds(problem_of, tmp_path, rate, read_at):
    fill(tmp_path / "data/train", rate), fill(tmp_path / "data/test", 11025, 2)
    (tmp_path / "data/train/low/broken.wav").write_text("no sound")
    soundfile.write(tmp_path / "data/train/low/empty.wav", np.zeros(0), rate)
    problem = problem_of(tmp_path / "data")
    codec = problem.codec
    assert (problem.kind, problem.shape, codec.sample_rate, codec.padded) == (
        "signal",
        (read_at // 2, 1),
        read_at,
        True,
    )
    assert (len(problem.train), len(problem.test), problem.origin_kind) == (12, 4, "file")
    assert all(name in "".join(problem.describe()) for name in ("broken.wav", "empty.wav"))
    np.testing.assert_array_equal(codec.encode(problem.train.origins), problem.train.inputs(np.arange(12)))
    assert codec.encode(tmp_path / "data/train/high").shape == (6, read_at // 2, 1)
    with pytest.raises(DataError, match=r"broken\.wav"):
        codec.encode(tmp_path / "data/train/low")


def test_a_long_recording_keeps_its_loudest_stretch(problem_of, tmp_path):
    folder, silence = fill(tmp_path / "data"), np.zeros(20_000)
    soundfile.write(folder / "low/long.wav", np.concatenate([silence, tone(300, 0.25, 8000), silence]), 8000)
    problem = problem_of(folder)
    assert problem.shape == (4000, 1) and "long.wav" in problem.describe()[-1]
    with pytest.warns(DataWarning, match=r"loudest 0\.5 s"):
        wave = problem.codec.encode(folder / "low/long.wav").ravel()
    assert np.flatnonzero(wave)[[0, -1]] == pytest.approx([1000, 3000], abs=10)


def test_a_resume_keeps_the_rate_and_reads_the_cache(problem_of, tmp_path, monkeypatch):
    first = problem_of(folder := fill(tmp_path / "data"))
    first.save(tmp_path)
    monkeypatch.delattr(sounds, "decode")
    assert problem_of(folder, saved=tmp_path).codec == first.codec


@pytest.mark.parametrize("how", ["found", "column", "argument"])
def test_speakers_stay_on_one_side(problem_of, tmp_path, how):
    files = sorted(fill(tmp_path / "data").glob("*/*"))
    table = pd.DataFrame({"file": files, "speaker": [f"s{file.stem}" for file in files], "pitch": [0] * 6 + [1] * 6})
    if how == "argument":
        problem = problem_of(files, table.pitch, groups=table.speaker)
    else:
        problem = problem_of(table, target="pitch", group="speaker" if how == "column" else None)
    assert problem.codec.sample_rate == 8000
    assert all(not {n[-5] for n in train.origins} & {n[-5] for n in held.origins} for train, held in problem.folds)


def test_a_model_of_arrays_takes_no_sound_files(problem_of, tmp_path):
    codec = problem_of(np.random.default_rng(0).normal(size=(10, 50, 1)), [0, 1] * 5).codec
    with pytest.raises(DataError, match="not trained on sound files"):
        codec.encode(fill(tmp_path / "data") / "low/0.wav")


@pytest.mark.parametrize(("rate", "new_rate"), [(44100, 16000), (48000, 16000), (8000, 16000), (11025, 8000)])
@pytest.mark.parametrize("length", [1, 7, 3001])
def test_resampling_gives_what_earlier_runs_were_trained_on(rate, new_rate, length):
    wave = np.random.default_rng(0).uniform(-1, 1, length).astype(np.float32)
    np.testing.assert_allclose(resampled(wave, rate, new_rate), resample_poly(wave, new_rate, rate), atol=2e-6)
