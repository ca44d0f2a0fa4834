"""A backend that trains nothing, so that the run loop can be tested at any size in moments."""

import math
import os
import signal
import time
from dataclasses import dataclass
from random import Random

import numpy as np

from deepswarm_tf import Dataset
from deepswarm_tf.api import carry_out
from deepswarm_tf.clock import Clock
from deepswarm_tf.jobs import DeviceProfile, Outcome
from deepswarm_tf.model.timing import litert_slowness
from deepswarm_tf.problem.calibration import to_logits
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.space.cost import Cost
from deepswarm_tf.train.orders import Delivery, Trained


def images(count=2000, side=12, classes=3, seed=0):
    """Noise with a bright band whose height gives the class."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = rng.integers(0, 100, (count, side, side), dtype=np.uint8)
    x[np.arange(count), 1 + y * (side // classes)] += 120
    return x, y


class SimulatedClock:
    elapsed = 5.0

    def now(self):
        return self.elapsed

    def add(self, seconds):
        self.elapsed += seconds


@dataclass
class FakeBackend:
    """`mishaps` maps a trial's number, or a job's purpose, to what goes wrong with it."""

    mishaps: dict | None = None
    device: str = "fake"
    legs: int = 1
    pause: float = 0.0
    underestimate: tuple = (1.0, 1.0)  # an export against its estimate: for an untrained network, and a delivered model

    def __call__(self, setup):
        self.problem = setup.problem
        return self

    def profile_device(self, order):
        return DeviceProfile()

    def pause_for(self, job):
        return self.pause * Random(job.seed).uniform(0.25, 1.75)

    def train(self, order):
        job, mishaps = order.job, self.mishaps or {}
        leg = order.checkpoint["leg"] + 1 if order.checkpoint else 1
        mishap = mishaps.get((job.purpose, leg)) or (mishaps.get(job.trial) if job.purpose == "search" else None)
        time.sleep(self.pause_for(job))
        if mishap == "interrupt":
            raise KeyboardInterrupt
        if mishap == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if mishap == "hang":
            time.sleep(600)
        if mishap == "fail" or "all" in mishaps:
            return Trained(Outcome("failed", cause=f"diverged: the loss became NaN at step {job.trial}"))
        error = (0.1 + 0.2 * Random(job.trial + len(order.architecture.layers)).random()) / math.log10(
            10 + job.first_step + job.steps
        )
        error *= 3 if job.augmentation.keys() & mishaps.get("harmful", set()) else 1
        metric, over = self.problem.metric, job.purpose != "final" or leg == self.legs
        score = 1 - error if metric.maximise else error
        held_out = self.problem.held_out(job.validation_rows)
        logits = to_logits(np.concatenate([self._outputs(part) for part in held_out]), self.problem.task)[None]
        outcome = Outcome(
            "ok" if over else "paused",
            score,
            squared_error=error,
            interval=(score - 0.01, score + 0.01),
            curve=[
                {"step": job.steps * tenth // 10, "loss": error * 10 / tenth, "score": score} for tenth in (1, 5, 10)
            ],
            steps=job.steps,
            batch_size=job.batch_size,
            step_seconds=order.architecture.multiply_adds * job.steps * 1e-9,
            seconds=0.5 + order.architecture.multiply_adds * job.steps * 1e-9,
            device=mishap if mishap == "another device" else self.device,
        )
        weights = [[[np.full(1000, job.trial, np.float32)] for _ in order.architecture.layers]] * len(held_out)
        model = (
            f"model of {job.label}".encode() if (score if metric.maximise else -score) > order.merit_to_beat else None
        )
        checkpoint = None if over else {"leg": leg, "seconds": 0.0}
        # A longer training is surer of its answers, and so has the lower loss.
        sureness = 1 if self.problem.task == "regression" else 2 - 5 * error
        return Trained(outcome, None if job.is_fitted else weights, model, checkpoint, logits * sureness)

    def deliver(self, order):
        problem = self.problem
        outputs = np.concatenate([self._outputs(part) for part in problem.held_out(order.validation_rows)])
        tested = problem.test and problem.metric.answers(self._outputs(problem.test), None)
        costs = (each.architecture.cost_with(each.mirrored) * (len(each.bag) or 1) for each in order.members)
        self.delivered_cost = sum(costs, Cost(0, 0))
        return Delivery(order.model or b"delivered", outputs, tested)

    def measure(self, order):
        is_delivered = isinstance(order.model, bytes)
        cost = (self.delivered_cost if is_delivered else order.model.cost) * self.underestimate[is_delivered]
        return Cost(0, 0, size=cost.size, latency=cost.latency * litert_slowness())

    def _outputs(self, part):
        problem, noise = self.problem, np.random.default_rng(0).random((len(part), self.problem.outputs))
        if problem.task == "regression":
            return part.labels + (noise - 0.5) * part.labels.std(0)
        if problem.task == "multilabel":
            return (part.labels + 1.2 * noise) / 2.2
        raw = np.eye(problem.outputs)[part.labels] + 1.3 * noise
        return raw / raw.sum(1, keepdims=True)


def fake_search(folder, x=None, y=None, backend=None, settings=None, verbose=False, **overrides):
    """Settings are given with __ for a dot: aco__ant_count=2."""
    if x is None:
        x, y = images()
    dotted = {key.replace("__", "."): value for key, value in overrides.items()}
    loaded = load_settings(
        settings, {"save_folder": str(folder), **(dotted if "time" in dotted else {"trials": 8, **dotted})}
    )
    request = Request(loaded, x if isinstance(x, Dataset) else Dataset(x, y), make_backend=backend or FakeBackend())
    return carry_out(request, Session.run, Clock(), verbose)
