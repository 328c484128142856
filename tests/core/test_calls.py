import subprocess
import sys
import threading

import pytest

from feedline.core import interruptible_calls
from feedline.core.interruptible_calls import try_each, within


def test_calls_run_side_by_side_and_keep_their_order():
    meeting = threading.Barrier(8, timeout=20)

    def square(number):
        meeting.wait()
        return number**2

    assert try_each(square, range(24), 8, 60) == [number**2 for number in range(24)]


def test_nothing_more_is_tried_after_a_failure():
    assert try_each(lambda n: 6 // (2 - n), range(5), 1, 60) == [3, 6, None, None, None]


def test_a_stuck_call_is_left_behind_and_holds_up_no_other():
    release = threading.Event()
    found = try_each(lambda n: n or release.wait(60), range(4), 2, 2)
    with pytest.raises(TimeoutError):
        within(0.1, release.wait)
    assert within(60, lambda: "free") == "free"
    release.set()
    assert found == [None, 1, 2, 3]


def test_threads_are_used_again_and_end_when_idle(monkeypatch):
    monkeypatch.setattr("feedline.core.thread_pool._IDLE_SECONDS", 1.0)
    monkeypatch.setattr(
        interruptible_calls,
        "_callers",
        interruptible_calls.Lazy(lambda: interruptible_calls.Threads("test")),
    )
    threads = {within(60, threading.current_thread) for _ in range(50)}
    assert len(threads) < 25
    for thread in threads:
        thread.join(60)
    assert not any(thread.is_alive() for thread in threads)
    assert within(60, lambda: "again") == "again"


LEAVES_A_CALL = """
import threading, time
from feedline.core.interruptible_calls import Threads, try_each

begun, left, submit = threading.Event(), threading.Event(), Threads.submit
# A call that has not begun when the time is up would never be made.
Threads.submit = lambda *given: submit(*given) or begun.wait()

def call(seconds):
    begun.set()
    left.wait()
    time.sleep(seconds)
    print("ended")

try_each(call, [0.5], 1, 0.01)
left.set()
"""


def test_the_interpreter_waits_for_a_call_that_was_left_behind():
    ran = subprocess.run([sys.executable, "-c", LEAVES_A_CALL], capture_output=True, check=True)
    assert ran.stdout == b"ended\n"
