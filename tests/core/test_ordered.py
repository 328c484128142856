import itertools
import threading
import time

import pytest

from feedline.core.parallel_map import OrderedMap, check_cancelled
from feedline.core.worker_count import TunedWorkers, Workers


def drain(mapped):
    try:
        return list(mapped)
    finally:
        mapped.close()


@pytest.mark.parametrize("workers", [0, 1, 5])
def test_results_come_in_order_however_long_each_takes(workers):
    def square(number):
        time.sleep(0.002 * (number % 4))
        return number**2

    assert drain(OrderedMap(square, range(30), Workers(workers))) == [n**2 for n in range(30)]


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("source", ["function", "items"])
def test_an_error_comes_after_the_results_before_it(workers, source):
    def invert(number):
        return 1 / (5 - number)

    items = range(9) if source == "function" else map(invert, range(9))
    mapped = OrderedMap(invert if source == "function" else float, items, Workers(workers))
    assert list(itertools.islice(mapped, 5)) == [1 / 5, 1 / 4, 1 / 3, 1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        drain(mapped)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stray_stop_iteration_does_not_end_the_results_quietly(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        drain(OrderedMap(lambda item: next(iter(())), range(3), Workers(workers)))


def test_look_ahead_is_bounded():
    drawn = itertools.count()
    mapped = OrderedMap(int, drawn, Workers(3), ahead=2)
    next(mapped)
    time.sleep(0.1)
    mapped.close()
    assert next(drawn) <= 1 + 3 + 2


def test_closing_interrupts_long_tasks_and_ends_the_threads():
    def endless(number):
        while number:
            check_cancelled()
            time.sleep(0.001)

    before = set(threading.enumerate())
    mapped = OrderedMap(endless, range(9), Workers(3))
    next(mapped)
    mapped.close()
    assert set(threading.enumerate()) <= before


def settle(monkeypatch, workers, rate, busy, waiting=0.9, others=0):
    """The counts that the tuner holds on a simulated machine, one for each result."""
    clock = [0.0, 0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(time, "process_time", lambda: clock[1])
    workers.restart()
    counts = []
    for _ in range(5000):
        gap = 1 / rate(workers.count)
        clock[0] += gap
        clock[1] += (busy(workers.count) + others) * gap
        workers.observe(1, busy(workers.count) * gap, waiting * gap)
        counts.append(workers.count)
    return counts


def usual(counts):
    return max(set(counts), key=counts.count)


def test_threads_that_wait_for_storage_get_company(monkeypatch):
    counts = settle(monkeypatch, TunedWorkers(2), lambda n: 100 * min(n, 16), lambda n: 0.1)
    assert usual(counts) == 16


def test_no_threads_are_added_while_another_stage_fills_the_cores(monkeypatch):
    counts = settle(monkeypatch, TunedWorkers(2), lambda n: 100 * min(n, 2), lambda n: 1, others=1)
    assert max(counts) == 2


def test_threads_that_fight_for_the_gil_are_reduced_to_one(monkeypatch):
    counts = settle(monkeypatch, TunedWorkers(8), lambda n: 900 if n == 1 else 500, lambda n: 1.1)
    assert usual(counts) == 1


def test_one_thread_does_not_win_because_the_others_were_measured_during_a_stall(monkeypatch):
    stalled = True

    def rate(count):
        nonlocal stalled
        stalled &= count > 1
        return 200 if stalled else 500 * count

    counts = settle(monkeypatch, TunedWorkers(2), rate, lambda n: 1.2 if stalled else n)
    assert 0 < counts.count(1) < 30


def test_light_work_that_does_scale_gets_all_cores(monkeypatch):
    counts = settle(
        monkeypatch, TunedWorkers(8, light=True), lambda n: 300 * min(n, 8), lambda n: min(n, 8)
    )
    assert counts[0] == 2
    assert usual(counts) == 8


def test_nothing_is_tried_while_the_consumer_is_fed(monkeypatch):
    assert set(settle(monkeypatch, TunedWorkers(4), lambda n: 100, lambda n: 1.0, waiting=0)) == {4}
