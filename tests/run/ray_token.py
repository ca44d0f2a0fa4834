"""Connects to a loopback Ray cluster with no token, a wrong one and the right one. Run by test_workers.py."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.loopback import ray_cluster

CONNECT = "import sys; from deepswarm_tf.run.workers.cluster import RayWorkers; RayWorkers(sys.argv[1], 1).close()"


def connect(address):
    return subprocess.run([sys.executable, "-c", CONNECT, address], capture_output=True, text=True)


with ray_cluster(cpus_per_node=1) as (cluster, _):
    del os.environ["RAY_AUTH_MODE"]  # as on a user's machine
    token = subprocess.check_output([Path(sys.executable).with_name("ray"), "get-auth-token"], text=True)
    file = Path.home() / ".ray/auth_token"
    file.unlink()
    missing = connect(cluster.address)
    file.write_text("0" * len(token))
    wrong = connect(cluster.address)
    file.write_text(token)
    right = connect(cluster.address)
for refused in (missing, wrong):
    assert "has no token that the cluster" in refused.stderr.splitlines()[-1], refused.stderr
assert right.returncode == 0, right.stderr
