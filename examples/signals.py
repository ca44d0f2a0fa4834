"""Sensor traces, as an array of (examples, time steps, channels): is a machine rattling?"""

import numpy as np

import deepswarm_tf

rng = np.random.default_rng(0)
rattles = rng.random(1200) < 0.3
phases = np.linspace(0, 12, 128)[:, None] + rng.uniform(0, 6, (1200, 1, 2))
traces = np.sin(phases) + rattles[:, None, None] * 0.5 * np.sin(9 * phases) + rng.normal(0, 0.4, phases.shape)
labels = np.where(rattles, "rattling", "smooth")

result = deepswarm_tf.search(traces[:1000], labels[:1000], test_data=(traces[1000:], labels[1000:]), time="40s")
print(result.predict(traces[1000:1005]))
