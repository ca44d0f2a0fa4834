"""A real two-node Ray cluster that stays on this machine."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

# Ray reads these as it is imported. The second keeps every address on loopback.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


@contextmanager
def ray_cluster(cpus_per_node):
    """Yields the cluster and its second node. It changes HOME, so give it a process of its own."""
    import ray
    from ray._private import ray_constants
    from ray.cluster_utils import Cluster

    assert not ray_constants.ENABLE_RAY_CLUSTER, "import this module before Ray"
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks cloud metadata services where it is, even with usage reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["HOME"] = home
        node = {"num_cpus": cpus_per_node, "node_ip_address": "127.0.0.1"}
        quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        cluster = Cluster(True, head_node_args={**node, "include_dashboard": False, "_system_config": quick_to_notice})
        try:
            yield cluster, cluster.add_node(**node)
        finally:
            ray.shutdown()
            cluster.shutdown()
