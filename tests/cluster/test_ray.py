import sys
from pathlib import Path

from tests.support.ray import isolated


def test_all_scenarios_pass_on_a_real_cluster():
    """They share one cluster and one S3 server, in a network that has only loopback."""
    scenarios = Path(__file__).with_name("on_ray.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    # What Ray's own code says before it ends the process would be lost with the captured output.
    done = isolated([*command, "--capture=sys", str(scenarios)], timeout=280)
    assert done.returncode == 0, done.stdout[-20_000:]
