"""A real Ray cluster that stays on loopback.

Ray's defaults probe cloud metadata addresses and report to its makers. `isolated` runs a command
with the settings against that, and where the machine allows it in a network of its own.
"""

import contextlib
import fcntl
import json
import os
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.s3 import free_port

ISOLATED = "FEEDLINE_TEST_ISOLATED"
# A process namespace too, whose end takes all of Ray's processes with it.
_UNSHARE = [
    "unshare",
    "--user",
    "--map-root-user",
    "--net",
    "--pid",
    "--kill-child",
    "--mount-proc",
]
# Process 1 has to collect orphans, and a parent with that number looks like a dead one.
_INIT = ["setsid", "sh", "-c", '"$@"; exit $?', "-"]
_FAST_FAILURES = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


def _may_unshare():
    try:
        return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


def isolated(command, timeout):
    """The finished process, with its output."""
    unshared = _may_unshare()
    # Sockets lie below it, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            ISOLATED: "namespace" if unshared else "settings",
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}/",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        inherited = {n: v for n, v in os.environ.items() if not n.startswith(("RAY_", "PYTEST_"))}
        with (
            Path(home, "output").open("w+") as output,
            subprocess.Popen(
                [*(_UNSHARE + _INIT) * unshared, *command],
                env=inherited | settings,
                stdout=output,
                stderr=output,
            ) as process,
        ):
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(timeout)
            finally:
                _kill_family(process)
            output.seek(0)
            return subprocess.CompletedProcess(command, process.returncode, output.read())


def has_namespace():
    return os.environ[ISOLATED] == "namespace"


def raise_loopback():
    if has_namespace():
        set_flags, up_and_running = 0x8914, 0x41
        with socket.socket() as handle:
            fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def _kill_family(process):
    if process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


class Cluster:
    """A head with one CPU, which this process has joined, and the nodes of `add_node`."""

    def __init__(self):
        assert ISOLATED in os.environ, "Ray starts only under tests.support.ray.isolated"
        import ray.cluster_utils

        self._head = ray.cluster_utils.Cluster(
            initialize_head=True,
            head_node_args={
                "node_ip_address": "127.0.0.1",
                "include_dashboard": False,
                "_system_config": _FAST_FAILURES,
            },
        )
        self.address = self._head.address
        self.logs = Path(self._head.head_node.get_logs_dir_path())
        self._nodes = {}
        ray.init(self.address, _node_ip_address="127.0.0.1", log_to_driver=False)

    def _alive(self):
        import ray

        return {node["NodeID"] for node in ray.nodes() if node["Alive"]}

    def add_node(self, blind_to=None, **environment):
        """Its id. It sees an empty folder of its own in place of `blind_to`."""
        before = self._alive()
        arguments = {"gcs_address": self.address, "node_ip_address": "127.0.0.1"}
        command = [sys.executable, "-c", _NODE, json.dumps(arguments)]
        if blind_to is not None:
            cover = f'mount -t tmpfs tmpfs {shlex.quote(str(blind_to))} && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", cover, "-", *command]
        process = subprocess.Popen(command, env=os.environ | environment, stdin=subprocess.PIPE)
        while not (new := self._alive() - before):
            assert process.poll() is None, "the node did not start"
            time.sleep(0.1)
        self._nodes[node := new.pop()] = process
        return node

    def kill_node(self, node):
        """With SIGKILL. Returns when Ray has noticed."""
        _kill_family(self._nodes.pop(node))
        while node in self._alive():
            time.sleep(0.1)

    def close(self):
        import ray

        ray.shutdown()
        for process in self._nodes.values():
            _kill_family(process)
        self._head.head_node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)


# In a process of its own, which can have other mounts and another environment than the head.
_NODE = """
import json, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
settings = RayParams(
    num_cpus=1, num_gpus=0, object_store_memory=100 << 20, min_worker_port=0, max_worker_port=0,
    node_manager_port=0, include_log_monitor=False, include_dashboard=False,
    dashboard_agent_listen_port=None, **json.loads(sys.argv[1]),
)
node = Node(settings, head=False)
sys.stdin.read()
"""
