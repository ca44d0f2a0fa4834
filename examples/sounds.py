"""Class folders of sound files, of mixed rate and length: does a whistle rise or fall?"""

from pathlib import Path

import numpy as np
import soundfile

import deepswarm_tf

rng = np.random.default_rng(0)
for name, slope in (("rising", 1), ("falling", -1)):
    Path("whistles", name).mkdir(parents=True, exist_ok=True)
    for number in range(80):
        rate, suffix = (8000, "wav") if number % 4 else (22050, "flac")
        time = np.arange(0, rng.uniform(0.3, 0.5), 1 / rate)
        pitch = rng.uniform(1000, 2000) + slope * 1000 * time
        wave = 0.4 * np.sin(2 * np.pi * pitch.cumsum() / rate) + rng.normal(0, 0.1, len(time))
        soundfile.write(f"whistles/{name}/{number}.{suffix}", wave, rate)

result = deepswarm_tf.search("whistles", time="30s")
print(result.predict(["whistles/rising/0.flac", "whistles/falling/1.wav"]))
