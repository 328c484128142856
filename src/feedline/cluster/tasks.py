"""Calls on Ray's nodes. Ray sees only bytes and returned values, so it has nothing to log.

Nothing is cancelled: `ray.cancel` on a task that is just starting or ending can abort the calling
process (Ray 2.61). So few tasks are submitted at a time, and those of a meeting end with its room.
"""

from __future__ import annotations

import contextlib
import itertools
import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.cluster.barrier import Meeting, Room
from feedline.cluster.connection import connected
from feedline.core.errors import FeedlineError, UsageError, WorkerError, explain, warn
from feedline.version import __version__

_CHECK_SECONDS = 120.0
_RETRIES = 5
_DRAIN_SECONDS = 10.0
_NEWS_SECONDS = 1.0


@dataclass(frozen=True)
class Node:
    id: str
    host: str
    cores: int

    def __str__(self) -> str:
        return f"{self.host} ({self.id[:8]})"


def packed(value: object) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise UsageError(
            f"Other processes need a pickle of the data set and the crop: {explain(error)}. "
            "Open files and locks on first use."
        ) from error


def attempt(function: bytes, arguments: Sequence[Any]) -> tuple[Any, Exception | None]:
    try:
        return pickle.loads(function)(*arguments), None
    except FeedlineError as error:
        return None, error
    except Exception as error:
        return None, WorkerError(f"A task failed: {explain(error)}.")


def _entry() -> Callable[..., tuple[str | None, bytes | None]]:
    """A closure travels as code, so it also runs on a node with another Feedline, or none."""

    def feedline_task(wanted: str, function: bytes, *arguments: Any) -> Any:
        import importlib
        import pickle

        try:
            version = importlib.import_module("feedline").__version__
        except (ImportError, AttributeError):
            return None, None
        if version != wanted:
            return version, None
        tasks = importlib.import_module("feedline.cluster.tasks")
        return version, pickle.dumps(tasks.attempt(function, arguments))

    return feedline_task


def _outcome(answer: tuple[str | None, bytes | None], who: str) -> Any:
    """What `attempt` returned on a node, if that has our version of Feedline."""
    version, outcome = answer
    if outcome is None:
        has = "no Feedline" if version is None else f"Feedline {version}"
        raise WorkerError(
            f"{who} has {has}, and this process has {__version__}. "
            "Install the same version on every node."
        )
    return pickle.loads(outcome)


class Cluster:
    """`nodes` are those with CPUs for tasks. A head without any need not see the data."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._task = ray.remote(_entry())
        found = (
            Node(n["NodeID"], n["NodeManagerHostname"], int(n["Resources"].get("CPU", 0)))
            for n in ray.nodes()
            if n["Alive"]
        )
        self.nodes = sorted((n for n in found if n.cores), key=lambda n: (n.host, n.id))

    def _pinned(self, node: Node) -> dict[str, Any]:
        """Options for work that runs on this node at once, however busy it is."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        return {
            "num_cpus": 0,
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node.id, False),
        }

    def check(self, probe: Callable[[], object] = int) -> None:
        """Run `probe` on every node, and name the first on which it or the version fails."""
        ray = self._ray
        function = ray.put(packed(probe))
        calls = [
            self._task.options(**self._pinned(node)).remote(__version__, function)
            for node in self.nodes
        ]
        deadline = time.monotonic() + _CHECK_SECONDS
        for node, call in zip(self.nodes, calls, strict=True):
            who = f"Ray node {node}"
            try:
                answer = ray.get(call, timeout=max(0.1, deadline - time.monotonic()))
            except ray.exceptions.RayError as error:
                raise WorkerError(
                    f"{who} does not run tasks ({_brief(error)}). Check `ray status`."
                ) from None
            _, failure = _outcome(answer, who)
            if failure is not None:
                raise WorkerError(f"On {who}: {failure}")

    def each(
        self, function: Callable[[Any], Any], items: Iterable[Any], most: int | None = None
    ) -> Generator[Any, None, None]:
        """The results as they come. A call whose process or node dies is made again elsewhere."""
        ray, waiting = self._ray, iter(items)
        if not self.nodes:  # An autoscaler may yet bring some.
            warn("The Ray cluster has no node with a CPU, so the work waits for one.")
        shared = ray.put(packed(function))
        task = self._task.options(num_cpus=1, max_retries=_RETRIES, scheduling_strategy="SPREAD")
        calls: list[Any] = []
        try:
            while True:
                # More than fit, so that no core idles and an autoscaler sees the demand.
                limit = most or 2 * max(1, int(ray.cluster_resources().get("CPU", 0)))
                room = itertools.islice(waiting, max(0, limit - len(calls)))
                calls += [task.remote(__version__, shared, item) for item in room]
                if not calls:
                    return
                (ready,), calls = ray.wait(calls)
                yield self._result(ready)
        finally:
            with contextlib.suppress(Exception):  # The cluster may be what failed.
                ray.wait(calls, num_returns=len(calls), timeout=_DRAIN_SECONDS)

    def spread(self, count: int) -> list[Node]:
        """A node for each of `count` processes. Any first few lie as far apart as they can."""
        if not self.nodes:
            raise WorkerError("The Ray cluster has no node with a CPU. Start its workers first.")
        return [self.nodes[number % len(self.nodes)] for number in range(count)]

    def together(
        self,
        function: Callable[[Meeting, int], Any],
        count: int,
        tell: Callable[[str], None],
        patience: float | None = None,
    ) -> list[Any]:
        """Call `function(meeting, n)` for each n below `count` at once, spread over the nodes.

        After a failure, or `patience` seconds with no barrier passed, all end at their next `wait`.
        """
        ray, nodes = self._ray, self.spread(count)
        room = ray.remote(Room).options(**self._pinned(nodes[0]), max_concurrency=count + 8)
        host = room.remote(count)
        shared = ray.put(packed(function))
        calls = [
            self._task.options(**self._pinned(node), max_retries=0).remote(
                __version__, shared, Meeting(host), number
            )
            for number, node in enumerate(nodes)
        ]
        results = dict.fromkeys(calls)
        try:
            while calls:
                ready, calls = ray.wait(calls, timeout=_NEWS_SECONDS)
                results |= {call: self._result(call) for call in ready}
                if not ready:
                    self._hear(host, tell, patience)
        finally:
            ray.kill(host)
        return list(results.values())

    def _hear(self, host: Any, tell: Callable[[str], None], patience: float | None) -> None:
        words, silence = self._get(host.news.remote())
        if patience is not None and silence > patience:
            raise WorkerError(
                f"A process on the cluster has not answered for {patience:g} s. "
                "Check the storage, or raise the time-out."
            )
        if words:
            tell(words)

    def _result(self, call: Any) -> Any:
        value, failure = _outcome(self._get(call), "A Ray node")
        if failure is not None:
            raise failure
        return value

    def _get(self, call: Any) -> Any:
        try:
            return self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            raise WorkerError(
                f"A Ray task was lost ({_brief(error)}). Check `ray status`, and the nodes' memory."
            ) from None


@contextlib.contextmanager
def cluster_at(address: str) -> Iterator[Cluster]:
    with connected(address) as ray:
        yield Cluster(ray)


def _brief(error: BaseException) -> str:
    return explain(error)[:300]
