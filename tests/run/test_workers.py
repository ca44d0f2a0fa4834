import os
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from fakes import FakeBackend, fake_search

from deepswarm_tf.errors import SearchError
from deepswarm_tf.run.workers import local, with_workers_for
from deepswarm_tf.run.workers.base import InProcess
from deepswarm_tf.run.workers.local import LocalWorkers
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.train.orders import TrainOrder


@pytest.fixture(autouse=True)
def without_keras(monkeypatch):
    monkeypatch.setattr(LocalWorkers, "warm_up", None)


def workers_alive():
    return [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]


@pytest.mark.parametrize("strategy", ["aco", "ga", "random"])
def test_workers_train_different_candidates_at_once(tmp_path, strategy):
    record = fake_search(tmp_path, workers=3, trials=14, strategy=strategy, backend=FakeBackend(pause=0.1))
    assert len({trial.spec.key for trial in record.trials.values()}) == 14
    assert all(len(trial.searched) == 1 for trial in record.trials.values())
    events = [event["event"] for event in record.strategy_events]
    assert ("proposal", "proposal") in pairwise(events)
    assert not workers_alive()


def test_a_crash_or_a_hang_costs_one_trial(tmp_path):
    record = fake_search(tmp_path, isolate=True, backend=FakeBackend({2: "crash", 4: "hang"}), backend__timeout=1.5)
    causes = {
        number: trial.latest.outcome.cause for number, trial in record.trials.items() if not trial.latest.succeeded
    }
    assert causes == {2: "crashed: the worker was killed, most likely for memory", 4: "timed out: no answer in 1.5s"}
    assert record.finished


def test_a_leaking_worker_is_renewed(tmp_path):
    class Leaky(FakeBackend):
        def train(self, order):
            self.leaked = [*getattr(self, "leaked", []), b"x" * 5_000_000]
            self.device = str(os.getpid())
            return super().train(order)

    record = fake_search(tmp_path, isolate=True, trials=40, backend=Leaky())
    assert len({each.outcome.device for each in record.trainings}) == 2
    assert all(each.succeeded for each in record.trainings)


def test_a_worker_that_grows_at_a_stroke_keeps_its_data(tmp_path):
    class Large(FakeBackend):
        def train(self, order):
            if order.job.trial == 2:
                self.held = b"x" * 400_000_000
                time.sleep(1.1)  # loky looks at memory once a second
            return super().train(order)

    assert all(each.succeeded for each in fake_search(tmp_path, isolate=True, trials=3, backend=Large()).trainings)


@pytest.mark.parametrize(("keras_has_gpu", "threads"), [(False, "all"), (True, "4")])
def test_the_winner_gets_all_the_cores_unless_keras_has_a_gpu(tmp_path, monkeypatch, keras_has_gpu, threads):
    class NamesItsShare(FakeBackend):
        def train(self, order):
            self.device = f"{os.environ.get('TF_NUM_INTEROP_THREADS', 'all')} {os.environ.get('CUDA_VISIBLE_DEVICES')}"
            return super().train(order)

    monkeypatch.delenv("TF_NUM_INTEROP_THREADS", raising=False)
    monkeypatch.setattr(local, "cpu_count", lambda: 8)
    monkeypatch.setattr(local, "gpus", lambda: {"3": "Tesla T4", "MIG-a": "A100"})
    monkeypatch.setattr(LocalWorkers, "warm_up", staticmethod(lambda: keras_has_gpu))
    trainings = fake_search(tmp_path, workers=2, backend=NamesItsShare()).trainings
    assert {each.outcome.device for each in trainings if each.job.purpose == "search"} <= {"4 3", "4 MIG-a"}
    assert trainings[-1].outcome.device.split()[0] == threads


def test_a_message_that_a_worker_cannot_read_is_explained(tmp_path):
    class Unreadable(FakeBackend):
        def __reduce__(self):
            return int, ("not a backend",)

    with pytest.raises(SearchError, match=r"could not be read.*not a backend"):
        fake_search(tmp_path, isolate=True, backend=Unreadable())


@pytest.mark.parametrize(("keras_has_gpu", "share"), [(False, (4, 0)), (True, (2, 0.5))])
def test_ray_workers_crowd_onto_a_gpu_only_if_keras_has_it(monkeypatch, keras_has_gpu, share):
    from deepswarm_tf.run.workers import cluster

    nodes = [{"Alive": True, "Resources": each} for each in ({"CPU": 4, "GPU": 1}, {"CPU": 4})]
    process = Mock()
    process.return_value.call.return_value.result.return_value = keras_has_gpu
    monkeypatch.setattr(cluster, "ray", Mock(is_initialized=lambda: True, nodes=lambda: nodes))
    monkeypatch.setattr(cluster, "_RayProcess", process)
    cluster.RayWorkers("mock", 2)
    assert process.call_args.args == share


@pytest.mark.parametrize("name", ["two_ray_nodes", "ray_token"])
def test_on_a_ray_cluster(tmp_path_factory, name):
    environment = {
        **os.environ,
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    script = Path(__file__).with_name(f"{name}.py")
    done = subprocess.run(
        [sys.executable, script, tmp_path_factory.mktemp("ray")],
        env=environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_training_has_a_timeout_even_without_a_time_limit(tmp_path, monkeypatch):
    timeouts, submit = {}, InProcess.submit

    def noting(self, ticket, order, timeout):
        if isinstance(order, TrainOrder):
            timeouts[order.job.is_fitted] = max(timeout, timeouts.get(order.job.is_fitted, 0))
        submit(self, ticket, order, timeout)

    monkeypatch.setattr(InProcess, "submit", noting)
    x = np.random.default_rng(0).normal(size=(200, 4))
    fake_search(tmp_path, x, x[:, 0] > 0, trials=16)
    assert timeouts.keys() == {False, True} and max(timeouts.values()) < 3600


def test_a_table_gets_a_worker_for_each_core_unless_told_or_in_the_users_process(monkeypatch):
    monkeypatch.setattr("deepswarm_tf.run.workers.cpu_count", lambda: 2)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8e9))

    def count(kind="flat", rows=1000, isolates=True, **settings):
        problem = SimpleNamespace(kind=kind, train=range(rows), shape=(50,), codec=SimpleNamespace(files={}))
        return with_workers_for(problem, SearchSettings(**settings), isolates).workers

    assert count() == 2
    assert {count(workers=1), count(isolates=False), count(time=10), count("image"), count(rows=10**6)} == {1}
