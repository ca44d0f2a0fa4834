"""A search on two Ray nodes on loopback, one of which is stopped part of the way. Run by test_workers.py."""

import sys
import threading
import time
from pathlib import Path

from fakes import FakeBackend, fake_search

from benchmarks.loopback import ray_cluster


class NamesItsNode(FakeBackend):
    def train(self, order):
        import ray

        self.device = ray.get_runtime_context().get_node_id()
        return super().train(order)


def stop_once_it_has_worked(cluster, node, journal):
    while not (journal.exists() and node.node_id in journal.read_text()):
        time.sleep(0.1)
    cluster.remove_node(node, allow_graceful=False)


folder = Path(sys.argv[1])
with ray_cluster(cpus_per_node=1) as (cluster, second):
    threading.Thread(
        target=stop_once_it_has_worked, args=(cluster, second, folder / "journal.jsonl"), daemon=True
    ).start()
    record = fake_search(folder, ray=cluster.address, workers=2, trials=16, backend=NamesItsNode(pause=0.4))
outcomes = [trial.latest.outcome for trial in record.trials.values()]
assert record.finished
assert len({each.device for each in outcomes if each.status == "ok"}) == 2
assert [each.cause[:40] for each in outcomes if each.status != "ok"] == ["crashed: the worker or its node was lost"]
assert any(each.job.start_from is not None for each in record.trainings)
