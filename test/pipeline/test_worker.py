"""The worker, its queues and its counts, on a clock of the test's own."""

import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.pipeline.backlog import Backlog, Entry
from dualbr_ros.pipeline.counts import Counts, Outcome
from dualbr_ros.pipeline.worker import Decimator, Worker


def torch_out_of_memory():
    import torch

    torch.empty(1 << 60, dtype=torch.uint8)


def raising(error):
    def process():
        raise error

    return process


def run_one(process):
    stopping = threading.Event()
    worker = Worker(Counts("pair"), Decimator(), lambda _: process(), lambda *_: stopping.set())
    worker.put(SimpleNamespace(arrived_s=0.0))
    worker.run(stopping)
    return worker.counts.totals()


@pytest.mark.parametrize(
    ("process", "outcome"),
    [
        (lambda: Outcome.FELL_BACK, Outcome.FELL_BACK),
        (raising(InputError("a bad image")), Outcome.BAD),
        (raising(type("RCLError", (RuntimeError,), {})("no room")), Outcome.UNDELIVERED),
        (lambda: np.empty(1 << 60, np.uint8), Outcome.NO_MEMORY),
        (lambda: cv2.resize(np.zeros((2, 2, 4)), (1 << 28, 1 << 28)), Outcome.NO_MEMORY),
        (torch_out_of_memory, Outcome.NO_MEMORY),
    ],
)
def test_each_input_has_one_outcome(process, outcome):
    assert run_one(process) == {"pairs": 1, outcome.value: 1}


def test_an_illegal_memory_access_ends_the_worker():
    error = RuntimeError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(RuntimeError, match="illegal"):
        run_one(raising(error))


def test_only_inputs_that_really_wait_are_booked_as_stopped():
    worker = Worker(Counts("pair"), Decimator(), None)
    worker.counts.add_input()  # one that has gone astray has to show
    for _ in range(3):
        worker.put(SimpleNamespace(arrived_s=0.0))
    worker.drain()
    assert worker.counts.totals() == {"pairs": 4, Outcome.BUSY.value: 1, Outcome.ENDED.value: 2}


def taken(load_at, count=300):
    """The numbers of the inputs that a worker takes, with each one's work in input periods."""
    queue, free_at, numbers = Decimator(), 0.0, []
    for number in range(count):
        queue.put(SimpleNamespace(arrived_s=float(number)))
        while free_at < number + 1 and (item := queue.take(0)):
            queue.spent(work := load_at(number))
            free_at = max(free_at, item.arrived_s) + work
            numbers.append(int(item.arrived_s))
    return numbers


@pytest.mark.parametrize(("load", "stride"), [(0.5, 1), (0.9, 1), (1.4, 2), (2.5, 3), (6.5, 7)])
def test_an_overloaded_worker_keeps_a_steady_stride(load, stride):
    jitter = np.random.default_rng(0).uniform(0.85, 1.15, 300)
    numbers = [number for number in taken(lambda n: load * jitter[n]) if number > 100]
    steps = np.diff(numbers)
    assert np.median(steps) == stride
    assert (steps == stride).mean() > 0.95


def test_a_slow_input_loses_nothing_and_the_stride_comes_back_down():
    assert taken(lambda number: 2.2 if number % 20 == 0 else 0.6) == list(range(300))
    assert taken(lambda number: 4.5 if number < 100 else 0.5)[-150:] == list(range(150, 300))


def backlog():
    return Backlog(3, {"velocity": 10.0}, lambda _: True)


def test_an_image_does_not_wait_for_a_message_that_a_later_one_has_overtaken():
    queue = backlog()
    queue.add_synced("velocity", 20, "later", 0.0)
    queue.put(Entry(10, "first", 0.0))
    queue.put(Entry(20, "second", 0.0))
    queue.put(Entry(30, "third", 0.0))
    assert [queue.take(0.0).synced["velocity"] for _ in range(2)] == [None, "later"]
    assert queue.take(9.0) is None
    assert queue.take(10.0).image == "third"


def test_done_may_overtake_its_message_and_else_ends_the_wait():
    queue = backlog()
    for stamp_ns in (10, 20):
        queue.put(Entry(stamp_ns, "image", 0.0))
        queue.add_synced("velocity", stamp_ns, None, 1.0)
    assert queue.take(1.0) is None
    queue.add_synced("velocity", 10, "late", 1.01)
    assert queue.take(1.01).synced == {"velocity": "late"}
    assert queue.take(1.01) is None
    assert queue.take(1.1).synced == {}


@pytest.mark.parametrize("image_first", [True, False])
def test_after_a_step_back_an_image_gets_the_new_message(image_first):
    queue = backlog()
    for stamp_ns in (10, 20):
        queue.put(Entry(stamp_ns, "old", 0.0))
        queue.add_synced("velocity", stamp_ns, "old", 0.0)
        queue.take(0.0)
    if image_first:
        queue.put(Entry(10, "new", 0.0))
        assert queue.take(0.0) is None
    queue.add_synced("velocity", 10, "new", 0.0)
    if not image_first:
        queue.put(Entry(10, "new", 0.0))
    assert queue.take(0.0).synced == {"velocity": "new"}
    queue.put(Entry(20, "new", 0.0))
    assert queue.take(0.0) is None
