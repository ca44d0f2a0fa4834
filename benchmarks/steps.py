"""Our training loop against bare Keras loops, on the winner of a finished run: python -m benchmarks.steps RUN"""

import argparse
import math
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from benchmarks.records import spread
from deepswarm_tf.model.network import Network, Scaling, assemble
from deepswarm_tf.run.request import Request
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.storage.record import Record
from deepswarm_tf.strategies import Proposal
from deepswarm_tf.train.orders import Setup, TrainOrder
from deepswarm_tf.train.trainer import KerasBackend


class Stopwatch(keras.callbacks.Callback):
    """From the end of the first step, which traces, to the end of the last: all that lies between steps counts."""

    def on_train_begin(self, logs=None):
        self.ends = []

    def on_train_batch_end(self, batch, logs=None):
        self.ends.append(time.perf_counter())

    @property
    def steps_per_second(self):
        return (len(self.ends) - 1) / (self.ends[-1] - self.ends[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    record, request = Record(arguments.run), Request(load_settings(arguments.run / "settings.yaml"))
    cache = tempfile.TemporaryDirectory()
    settings, problem, space = request.read_data(Path(cache.name), record)
    job = replace(record.best.job, steps=arguments.steps, checks=1, validation_rows=16)
    architecture = space.architecture(Proposal.from_plain(record.trials[job.trial].proposal).candidate, job.width)
    stopwatch, frame = Stopwatch(), Scaling.learn(problem, scale_logits=True)
    setup = Setup(problem, settings.search.backend)
    backend = KerasBackend(setup)
    recipe = backend.gradient.optimisation

    network = Network(architecture, frame, recipe.precision)
    alike, stock = assemble([network], frame), assemble([Network(architecture, frame)], frame)
    recipe.compile(alike, network, job)
    stock.compile("adam", alike.loss)
    rows = np.arange(job.steps * job.batch_size) % len(problem.train)
    x, y = problem.train.inputs(rows).astype("float32"), recipe.encode_targets(problem.train.labels[rows])

    def time_our_loop():
        outcome = backend.train(TrainOrder(job, architecture, None, [], math.inf)).outcome
        return (outcome.steps - 1) / outcome.step_seconds

    def time_fit(model):
        model.fit(x, y, job.batch_size, callbacks=[stopwatch], verbose=0)
        return stopwatch.steps_per_second

    loops = {
        "Ours, with its augmentation": time_our_loop,
        "fit(), same model and optimizer": lambda: time_fit(alike),
        "fit(), stock layers, float32, Adam": lambda: time_fit(stock),
    }
    rates = {name: [] for name in loops}
    for _ in range(arguments.repeats):
        for name, loop in loops.items():
            rates[name].append(loop() * job.batch_size)
    print(f"{architecture.brief()}: {architecture.multiply_adds:,} multiply-adds, batches of {job.batch_size}")
    ours = statistics.median(next(iter(rates.values())))
    for name, measured in rates.items():
        print(
            f"{name}: {spread(measured, 0)} examples a second; ours is {ours / statistics.median(measured):.0%} of it"
        )


if __name__ == "__main__":
    main()
