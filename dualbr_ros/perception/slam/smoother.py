"""A fixed-lag smoother: bundle adjustment of the last seconds, with the IMU between their views.

What leaves the window is marginalised into a prior on the oldest state and the calibration.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from dualbr_ros.imaging.inertial import GRAVITY, ImuBuffer
from dualbr_ros.perception.slam import bundle, geometry, tracking
from dualbr_ros.perception.slam.inertial import (
    DOWN,
    GYRO_BIAS,
    OWN,
    SCALE,
    SHARED,
    NavState,
    Preintegration,
    metres_per_unit,
)
from dualbr_ros.perception.slam.map import Map, PosedFrame
from dualbr_ros.perception.slam.prior import ANY, MarginalPrior
from dualbr_ros.perception.slam.reprojection import Normal
from dualbr_ros.perception.slam.scale import Scale

STATES = 12
PERIOD_NS = 240_000_000  # from one state to the next, unless a keyframe comes sooner
ITERATIONS, FIRST_ITERATIONS = 2, 8
USUAL_DEPTH_M, USUAL_DEPTH_SIGMA = 3.0, 2.0  # of a scene, and of its logarithm
GRAVITY_SIGMA = 0.2  # m/s², as the accelerometer's gain is not exact
# σ of the calibration, in the order of `inertial`: at the start, and its random walk in a second.
SIGMAS = np.repeat([ANY, ANY, 0.2, 0.05, 0.005, 0.01, 0.01], [1, 3, 3, 3, 1, 3, 3])
WALKS = np.repeat([0, 2e-3, 2e-3, 1e-4, 1e-5, 1e-5, 1e-5], [1, 3, 3, 3, 1, 3, 3])
SCALE_WALK = 0.005  # as a share, while the camera travels by the depth of its scene
MAP_DOUBT = 4.0  # by which landmarks that are not exact widen the variance of a pose or the scale
ROBUST_SIGMAS = 6.0  # of Cauchy's loss on all nine errors of a link
STILL_PX = 1.0  # a smaller step may be noise, which says nothing of the scale
MAX_TURN_ERROR, MAX_TURN_SHARE = 0.03, 0.2  # rad, and of the turn, between the gyro and the images
DOUBT_MEMORY, MAX_DOUBT = 0.9, 0.25  # of the share of links that are refused for that
MAX_MISFIT = 10.0  # the mean squared error in σ of a link, with what it adds to the images'
PROOF_S = 1.0  # that the IMU has to fit before its gravity is believed
# From then on, it is more likely the images that err.
MAX_PROVEN_MISFIT, PROVEN_ROBUST_SIGMAS = 20.0, 100.0
STIFF = 1e10


@dataclass
class _State:
    view: PosedFrame
    stamp_ns: int
    velocity: np.ndarray
    link: Preintegration | None  # from the state before

    @property
    def motion(self) -> NavState:
        return NavState(self.view.world_from_camera, self.velocity)


class Smoother:
    """Follows one camera through one submap. The IMU's own calibration outlasts a `restart`."""

    def __init__(self, imu: ImuBuffer) -> None:
        self._imu, self._doubt, self._misfits = imu, 0.0, 0
        self._shared, self._covariance = np.zeros(SHARED), np.diag(SIGMAS**2)
        self._states: list[_State] = []
        self._prior: MarginalPrior | None = None
        self.scale: Scale | None = None  # of the map around the camera

    @property
    def disagrees(self) -> bool:
        """Whether the IMU has lately told of another motion than the images."""
        return self._doubt > MAX_DOUBT or self._misfits > STATES

    @property
    def active(self) -> bool:
        return self._doubt <= MAX_DOUBT and any(state.link for state in self._states[1:])

    @property
    def proven(self) -> bool:
        spans_s = (state.link.span_s for state in self._states[1:] if state.link)
        return bool(self.scale and (self.scale.metric or sum(spans_s) >= PROOF_S))

    @property
    def views(self) -> list[PosedFrame]:
        return [state.view for state in self._states]

    @property
    def gyro_bias(self) -> np.ndarray:
        return self._shared[GYRO_BIAS]

    @property
    def up(self) -> tuple[np.ndarray, float]:
        """Up as a unit vector in the map, and its σ in radians."""
        down = self._shared[DOWN]
        return -down / np.linalg.norm(down), np.trace(self._covariance[DOWN, DOWN]) ** 0.5 / GRAVITY

    def restart(self, new_from_old: np.ndarray | None = None) -> None:
        """Forget the states, as the map has moved by this similarity, or is another one."""
        self._states, self._prior, self.scale = [], None, None
        kept, change = slice(DOWN.stop, None), np.eye(SHARED)
        if new_from_old is None:
            covariance, self._covariance = self._covariance, np.diag(SIGMAS**2)
            self._covariance[kept, kept], self._shared[: DOWN.stop] = covariance[kept, kept], 0
        else:
            stretch = geometry.scale_of(new_from_old)
            change[SCALE, SCALE], change[DOWN, DOWN] = 1 / stretch, new_from_old[:3, :3] / stretch
            self._shared = change @ self._shared
            self._covariance = change @ self._covariance @ change.T

    def is_due(self, stamp_ns: int) -> bool:
        return not (self._states and 0 <= stamp_ns - self._states[-1].stamp_ns < PERIOD_NS)

    def predict(self, stamp_ns: int) -> np.ndarray | None:
        """The camera's pose by dead reckoning, once the scale is known."""
        if not (self.active and self.scale and self.scale.metric):
            return None
        last = self._states[-1]
        link = Preintegration.of(self._imu, last.stamp_ns, stamp_ns, self._shared)
        return link.predict(last.motion, self._shared).world_from_camera if link else None

    def add(self, map_: Map, view: PosedFrame, stamp_ns: int, focal_px: float) -> None:
        """Make a view the newest state."""
        state = _State(view, stamp_ns, np.zeros(3), None)
        if self._states:
            state.link = self._link(last := self._states[-1], state)
            if state.link and self.scale:
                if not last.link:
                    travel_m = self._shared[SCALE] * (view.centre - last.view.centre)
                    last.velocity = travel_m / state.link.span_s
                state.velocity = state.link.predict(last.motion, self._shared).velocity
        self._states.append(state)
        if not self.active:
            self._states, self._prior, self.scale = [state], None, None
        while len(self._states) > STATES:
            if self.scale:
                self._marginalise(map_, focal_px)
            del self._states[0]

    def adjust(
        self, map_: Map, others: list[PosedFrame], focal_px: float, given: Scale | None
    ) -> Scale | None:
        """Refine the states, `others` and their landmarks. `given` is by any other sensor.

        If the IMU does not fit the images, it changes nothing, and starts afresh the next time.
        """
        views, depth = self.views, map_.depth(self.views[-1])
        moved = views + [each for each in others if not any(each is view for view in views)]
        fixed, still = bundle.around(map_, moved), STILL_PX / focal_px * depth
        given = given or Scale(USUAL_DEPTH_M / depth, USUAL_DEPTH_SIGMA)
        if not self.scale:
            self._guess(given, still)
        width = PROVEN_ROBUST_SIGMAS if self.proven else ROBUST_SIGMAS
        terms = partial(self._terms, len(moved), len(fixed) < 2, given, still, width)
        iterations = ITERATIONS if self.scale and self.scale.metric else FIRST_ITERATIONS
        links = sum(bool(state.link) for state in self._states[1:])
        most = (MAX_PROVEN_MISFIT if self.proven else MAX_MISFIT) * OWN * links
        found = bundle.adjust(map_, moved, fixed, focal_px, iterations, terms, self._unknowns, most)
        if found is None:
            self._shared, self._covariance = np.zeros(SHARED), np.diag(SIGMAS**2)
            self._prior, self.scale, self._misfits = None, None, self._misfits + 1
            return None
        self._unknowns, covariance = found.unknowns, np.linalg.inv(found.hessian)
        self._covariance, self._misfits = covariance[-SHARED:, -SHARED:], 0
        # What counts is the length of the window's path in metres, however the map's unit gives.
        growth, stretch = np.zeros(len(covariance)), _stretch(found.poses[: len(views)])
        growth[: len(stretch)] = stretch / (stretch @ stretch + (still / SCALE_WALK) ** 2)
        value, growth[-SHARED:] = metres_per_unit(self._shared)
        self.scale = Scale(value, float(np.sqrt(MAP_DOUBT * growth @ covariance @ growth)))
        return self.scale

    @property
    def _unknowns(self) -> np.ndarray:
        return np.concatenate([*(state.velocity for state in self._states), self._shared])

    @_unknowns.setter
    def _unknowns(self, values: np.ndarray) -> None:
        for state, velocity in zip(self._states, values[:-SHARED].reshape(-1, 3), strict=True):
            state.velocity = velocity
        self._shared = values[-SHARED:]

    def _guess(self, given: Scale, still: float) -> None:
        """Solve for velocities and calibration, which is nearly linear with the poses held."""
        if not self._shared[SCALE]:
            linked = ((a.view, b.link) for a, b in pairwise(self._states) if b.link)
            up = sum(
                view.world_from_camera[:3, :3] @ link.measured.deltaVij() for view, link in linked
            )
            self._shared[SCALE] = given.value
            self._shared[DOWN] = -GRAVITY * up / np.linalg.norm(up)
        poses = np.array([view.world_from_camera for view in self.views])
        scale, rest = self._shared[SCALE], slice(6 * len(poses), None)
        for _ in range(ITERATIONS):
            at = self._terms(len(poses), False, given, still, ANY**2, poses, self._unknowns)
            step = np.linalg.solve(at.hessian[rest, rest], at.gradient[rest])
            self._unknowns = self._unknowns - step
            self._shared[SCALE] = max(self._shared[SCALE], scale / 2)

    def _link(self, last: _State, state: _State) -> Preintegration | None:
        if not (link := Preintegration.of(self._imu, last.stamp_ns, state.stamp_ns, self._shared)):
            return None
        seen = last.view.world_from_camera[:3, :3].T @ state.view.world_from_camera[:3, :3]
        allowed = MAX_TURN_ERROR + MAX_TURN_SHARE * geometry.angle_of(seen)
        refused = geometry.angle_of(seen.T @ link.turn) > allowed
        self._doubt += (1 - DOUBT_MEMORY) * (refused - self._doubt)
        return None if refused else link

    def _terms(
        self,
        free: int,
        loose: bool,
        given: Scale,
        still: float,
        robust: float,
        poses: np.ndarray,
        unknowns: np.ndarray,
    ) -> Normal:
        """All terms but the images', over `free` poses, the velocities and the calibration."""
        count, size, shared = len(self._states), 6 * free + len(unknowns), unknowns[-SHARED:]
        hessian, gradient = np.zeros((size, size)), np.zeros(size)
        if not shared[SCALE] > 0:
            return Normal(np.inf, hessian, gradient)
        motions = list(map(NavState, poses, unknowns[:-SHARED].reshape(-1, 3)))
        poses_at, velocities_at = np.arange(6 * count), 6 * free + np.arange(3 * count)
        own = np.hstack([poses_at.reshape(-1, 6), velocities_at.reshape(-1, 3)])
        both = np.arange(size - SHARED, size)
        parts = [
            (np.append(own[0], both), self._oldest().at(motions[0], shared)),
            (both, _known(shared, given)),
        ]
        for k, state in enumerate(self._states):
            if k and state.link:
                term = _inertial(state.link, motions[k - 1], motions[k], shared, still, robust)
                parts.append((np.append(own[k - 1 : k + 1], both), term))
        for at, term in parts:
            hessian[at[:, None], at] += term.hessian
            gradient[at] += term.gradient
        hessian[velocities_at, velocities_at] += ANY**-2
        if loose:  # no older keyframes hold the window's place and its unit
            stretch = _stretch(poses[:count])
            hessian[: 6 * count, : 6 * count] += STIFF * np.outer(stretch, stretch)
            hessian[:6, :6] += STIFF * np.eye(6)
        return Normal(sum(term.cost for _, term in parts), hessian, gradient)

    def _oldest(self) -> MarginalPrior:
        if self._prior is None:
            known, state = np.pad(np.linalg.inv(self._covariance), (OWN, 0)), self._states[0]
            self._prior = MarginalPrior(state.motion, self._shared.copy(), known, 0 * known[0])
        return self._prior

    def _marginalise(self, map_: Map, focal_px: float) -> None:
        """Put what the oldest state knows into the prior. Its view is a measurement of its pose."""
        (old, new), shared, link = self._states[:2], self._shared, None
        depth, seen = map_.depth(old.view), tracking.normal(map_, old.view, focal_px)
        if new.link:
            link = _inertial(new.link, old.motion, new.motion, shared, STILL_PX / focal_px * depth)
        doubted = Normal(0.0, seen.hessian / MAP_DOUBT, seen.gradient / MAP_DOUBT)
        walks = WALKS**2 * abs(new.stamp_ns - old.stamp_ns) / 1e9
        travel = np.linalg.norm(new.view.centre - old.view.centre) / depth
        walks[SCALE] = (SCALE_WALK * shared[SCALE]) ** 2 * travel
        prior = self._oldest().passed_on(old.motion, new.motion, shared, doubted, link)
        self._prior = prior.widened(walks)


def _inertial(
    link: Preintegration,
    start: NavState,
    end: NavState,
    shared: np.ndarray,
    still: float,
    robust: float = ROBUST_SIGMAS,
) -> Normal:
    errors, jacobian = link.linearise(start, end, shared)
    if np.linalg.norm((end.world_from_camera - start.world_from_camera)[:3, 3]) < still:
        jacobian[:, 2 * OWN + SCALE] = 0
    return Normal.robust(errors, jacobian, robust)


def _known(shared: np.ndarray, given: Scale) -> Normal:
    """The terms of gravity's size and of a given scale, which are never marginalised."""
    size, jacobian = np.linalg.norm(shared[DOWN]), np.zeros((2, SHARED))
    jacobian[0, DOWN] = shared[DOWN] / size / GRAVITY_SIGMA
    value, slope = metres_per_unit(shared)
    jacobian[1] = slope / given.sigma
    errors = np.array([(size - GRAVITY) / GRAVITY_SIGMA, np.log(value / given.value) / given.sigma])
    return Normal(errors @ errors, jacobian.T @ jacobian, jacobian.T @ errors)


def _stretch(poses: np.ndarray) -> np.ndarray:
    """How the unknowns of these poses change if their path grows about its middle."""
    outwards = poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0)
    return np.pad(np.einsum("nij,ni->nj", poses[:, :3, :3], outwards), ((0, 0), (0, 3))).ravel()
