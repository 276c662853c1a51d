"""Live reconstruction, without ROS: solving, sending `mid` and drawing the rest overlap."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from dualbr_ros.errors import InputError, blaming
from dualbr_ros.imaging.feed import RawImage
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pairing import VIEWS
from dualbr_ros.imaging.pixels import MOSAIC, is_mosaic
from dualbr_ros.pipeline.counts import Counts, Outcome, Period
from dualbr_ros.pipeline.triggers import Trigger
from dualbr_ros.pipeline.troubles import ERROR, WARN, Trouble
from dualbr_ros.pipeline.worker import Decimator, Worker

if TYPE_CHECKING:  # it imports torch, and a node should answer before that is loaded
    from dualbr_ros.pipeline.reconstruction import Reconstruction, Result

MAX_GYRO_SAMPLES = 4096  # that wait for the next pair: seconds of any IMU
CLOSE_NS = 100_000_000
MOSAIC_PERIOD_S = 0.5  # between looks for a colour camera that sends its raw images as mono
FELL_BACK = "no motion explains both views, so the frames fall back to the GS image"
UNDIAGNOSED = ": uncover the lenses, check the trigger, and run dualbr calibrate"
# The outcomes that a user should hear of.
TROUBLES = {
    Outcome.BAD: (ERROR, "dropped a pair: {reason}"),
    Outcome.NO_MEMORY: (
        ERROR,
        "out of memory for {load}: ask for fewer frames, or use smaller images",
    ),
    Outcome.UNDELIVERED: (
        ERROR,
        "could not publish ({reason}): give DDS more room, or ask for fewer frames",
    ),
    Outcome.BUSY: (WARN, "falling behind at {time} a pair, so {share}: use {savings}"),
}


class Sink(Protocol):
    """Where the results go."""

    @property
    def wanted(self) -> bool:
        """Whether anything at all is read."""

    @property
    def rest_wanted(self) -> bool:
        """Whether anything is read that `send_rest` sends."""

    def send_first(self, trigger: Trigger, result: "Result") -> None:
        """Send what a control loop waits for."""

    def send_rest(self, trigger: Trigger, result: "Result") -> None: ...

    def done(self, trigger: Trigger, outcome: Outcome) -> None:
        """Hear that a trigger is through `send_first`, and in lockstep through all."""


class _Solved(NamedTuple):
    trigger: Trigger
    result: "Result"
    arrived_s: float


class LivePipeline:
    """Three `workers`, to be run on a thread each. Under overload, each keeps its own stride.

    In `lockstep` the sender waits for `done`, so the solver's thread does it all.
    """

    def __init__(self, sink: Sink, lockstep: bool) -> None:
        self.reconstruction: Reconstruction | None = None  # set it to warmed-up new settings
        self.shape: tuple[int, ...] = ()  # of the latest GS image
        self._sink, self._lockstep = sink, lockstep
        self._in_use: Reconstruction | None = None
        self._latest: Trigger | None = None
        self._solved_ns = 0
        self._gyro: deque[GyroSample] = deque(maxlen=MAX_GYRO_SAMPLES)
        self._pairs = Decimator[Trigger](lockstep)
        self._firsts, self._rests = Decimator[_Solved](), Decimator[_Solved]()
        self.counts = counts = Counts("pair")
        self.solver = Worker(counts, self._pairs, self._solve, sink.done)
        self._first = Worker(
            counts, self._firsts, self._send_first, lambda it, end: sink.done(it.trigger, end)
        )
        self._rest = Worker(Counts("burst"), self._rests, self._send_rest)
        self.workers: list[Worker[Any]] = [self.solver, self._first, self._rest]
        self._findings, self._mosaic_due_s = dict[str, Trouble](), 0.0
        self._lock = threading.Lock()  # over the findings

    def put(self, trigger: Trigger) -> None:
        self.solver.put(replace(trigger, previous=self._latest))
        self._latest = trigger

    def add_gyro(self, sample: GyroSample) -> None:
        self._gyro.append(sample)

    def drain(self, timeout_s: float | None = None) -> None:
        for worker in self.workers:
            worker.drain(timeout_s)

    def release(self) -> None:
        self.reconstruction, self._in_use, self.shape = None, None, ()

    def report(self) -> tuple[dict[str, object], list[Trouble]]:
        """The figures now, and what has gone wrong since the last report."""
        solving, drawing = self.counts.report(), self._rest.counts.report()
        stride = self._pairs.stride * self._firsts.stride
        values = solving.values | {"stride": stride}
        values |= {f"rest: {key}": value for key, value in drawing.values.items()}
        with self._lock:
            troubles, self._findings = self._findings, {}
        for trouble in (
            *self._troubles(self._rest, drawing, stride * self._rests.stride, "drawn in full"),
            *self._troubles(self.solver, solving, stride, "taken"),
        ):
            troubles.setdefault(trouble.kind, trouble)
        return values, list(troubles.values())

    def _solve(self, trigger: Trigger) -> Outcome | None:
        reconstruction = self._take_over()
        wanted = self._lockstep or self._sink.wanted
        if self.shape and not wanted:
            return Outcome.UNWANTED
        gs, rs = map(_decoded, (trigger.gs, trigger.rs))
        self.shape = self.shape if gs is None else gs.shape
        if not wanted:
            if self.shape:  # only now is the real size known
                reconstruction.warm_up(self.shape)
            return Outcome.UNWANTED
        while self._gyro:
            with suppress(InputError):  # one absurd sample should not cost the pair
                reconstruction.reconstructor.add_gyro(*self._gyro.popleft())
        self._show_previous(reconstruction, trigger)
        result = reconstruction.step(gs, rs, trigger.stamp_ns, **trigger.timing)
        self._note(result, [gs, rs], trigger.arrived_s)
        solved = _Solved(trigger, result, trigger.arrived_s)
        # Two threads slow each other down, so `mid` gets its own only to catch up.
        if self._lockstep or (
            self._pairs.at_ease and self._firsts.at_ease and not self._first.busy
        ):
            return self._send_first(solved)
        self._first.hand_on(solved)
        return None

    def _send_first(self, solved: _Solved) -> Outcome:
        self._sink.send_first(solved.trigger, solved.result)
        if self._lockstep:
            self._send_rest(solved)
        elif self._sink.rest_wanted:
            self._rest.put(solved)
        return Outcome.RECONSTRUCTED if solved.result.solution.explained else Outcome.FELL_BACK

    def _send_rest(self, solved: _Solved) -> Outcome:
        self._sink.send_rest(solved.trigger, solved.result)
        return Outcome.PROCESSED

    def _take_over(self) -> "Reconstruction":
        newest = self.reconstruction
        assert newest
        if self._in_use and newest is not self._in_use:
            newest.follow(self._in_use)
        self._in_use = newest
        return newest

    def _show_previous(self, reconstruction: "Reconstruction", trigger: Trigger) -> None:
        """Show a skipped pair to the estimator, as only close pairs reveal the timing."""
        last_ns, self._solved_ns, previous = self._solved_ns, trigger.stamp_ns, trigger.previous
        if previous and previous.stamp_ns > last_ns and trigger.stamp_ns - last_ns > CLOSE_NS:
            with suppress(InputError):
                gs, rs = map(_decoded, (previous.gs, previous.rs))
                if gs is not None and rs is not None:
                    reconstruction.reconstructor.skip(gs, rs, previous.stamp_ns, **previous.timing)

    def _note(self, result: "Result", images: list[np.ndarray | None], now_s: float) -> None:
        found = [Trouble(each.cause.value, WARN, each.text) for each in result.solution.findings]
        if images[1] is not None and not result.solution.explained:
            found.append(Trouble("fell back", WARN, FELL_BACK + UNDIAGNOSED * (not found)))
        if now_s >= self._mosaic_due_s:
            self._mosaic_due_s = now_s + MOSAIC_PERIOD_S
            for view, image in zip(VIEWS, images, strict=True):
                if image is not None and image.ndim == 2 and is_mosaic(image):
                    text = f"the {view.upper()} images {MOSAIC}"
                    found.append(Trouble(f"{view} mosaic", WARN, text))
        with self._lock:
            self._findings |= {trouble.kind: trouble for trouble in found}

    def _troubles(
        self, worker: Worker[Any], report: Period, stride: int, verb: str
    ) -> Iterator[Trouble]:
        if not (loaded := self.reconstruction):
            return
        facts = {
            "savings": " or ".join(loaded.savings(drawing=worker is self._rest)),
            "load": f"{loaded.settings.frames} frames of {'×'.join(map(str, self.shape[1::-1]))}",
            "time": f"{report.work_s * 1e3:.0f} ms" if report.work_s else "over 1 s",
            "share": f"one in {stride} is {verb}" if stride > 1 else f"not all are {verb}",
        }
        for outcome, (level, text) in TROUBLES.items():
            if report.recent[outcome]:
                reason = worker.counts.reason(outcome)
                yield Trouble(outcome.value, level, text.format(reason=reason, **facts))


def _decoded(image: RawImage | None) -> np.ndarray | None:
    with blaming(f"{image and image.role.upper()} view"):
        return image.decode() if image else None
