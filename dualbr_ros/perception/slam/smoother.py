"""A fixed-lag smoother: bundle adjustment of the last seconds, with the IMU between their views.

What leaves the window is marginalised into a prior on the oldest state and the calibration.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dualbr_ros.imaging.inertial import GRAVITY, ImuBuffer
from dualbr_ros.perception.slam import bundle, geometry, tracking
from dualbr_ros.perception.slam.inertial import (
    DOWN,
    GYRO_BIAS,
    OWN,
    SCALE,
    SHARED,
    Motion,
    Preintegration,
)
from dualbr_ros.perception.slam.map import Map, View
from dualbr_ros.perception.slam.reprojection import Normal
from dualbr_ros.perception.slam.scale import Scale

STATES = 12
PERIOD_NS = 240_000_000  # from one state to the next, unless a keyframe comes sooner
ITERATIONS, FIRST_ITERATIONS = 2, 8
ANY = 1e3  # the σ of what nothing is known of
USUAL_DEPTH_M, USUAL_DEPTH_SIGMA = 3.0, 2.0  # of a scene, and of its logarithm
GRAVITY_SIGMA = 0.02  # m/s², over the Earth
# σ of the calibration, in the order of `inertial`: at the start, and its random walk in a second.
SIGMAS = np.repeat([ANY, ANY, 0.2, 0.05, 0.005, 0.01], [1, 3, 3, 3, 1, 3])
WALKS = np.repeat([0, 2e-3, 2e-3, 1e-4, 1e-5, 1e-5], [1, 3, 3, 3, 1, 3])
SCALE_WALK = 0.005  # as a share, while the camera travels by the depth of its scene
MAP_DOUBT = 4.0  # by which landmarks that are not exact widen the variance of a pose or the scale
ROBUST_SIGMAS = 6.0  # of Cauchy's loss on all nine errors of a link
STILL_PX = 1.0  # a smaller step may be noise, which says nothing of the scale
MAX_TURN_ERROR, MAX_TURN_SHARE = 0.03, 0.2  # rad, and of the turn, between the gyro and the images
DOUBT_MEMORY, MAX_DOUBT = 0.9, 0.25  # of the share of links that are refused for that
STIFF = 1e10


@dataclass
class _State:
    view: View
    stamp_ns: int
    velocity: np.ndarray
    link: Preintegration | None  # from the state before

    @property
    def motion(self) -> Motion:
        return Motion(self.view.world_from_camera, self.velocity)


class _Prior(NamedTuple):
    """A Gaussian on the oldest state and the calibration, about the values that they once had."""

    world_from_camera: np.ndarray
    values: np.ndarray  # the velocity, and then the calibration
    hessian: np.ndarray
    gradient: np.ndarray

    def at(self, motion: Motion, shared: np.ndarray) -> Normal:
        moved = np.linalg.solve(self.world_from_camera, motion.world_from_camera)
        others = np.append(motion.velocity, shared) - self.values
        change = np.concatenate([moved[:3, 3], geometry.rotation_vector(moved), others])
        gradient = self.gradient + self.hessian @ change
        return Normal(change @ (self.gradient + gradient), self.hessian, gradient)


class Smoother:
    """Follows one camera through one submap. The IMU's own calibration outlasts a `restart`."""

    def __init__(self, imu: ImuBuffer) -> None:
        self._imu, self._doubt = imu, 0.0
        self._shared, self._covariance = np.zeros(SHARED), np.diag(SIGMAS**2)
        self._states: list[_State] = []
        self._prior: _Prior | None = None
        self.scale: Scale | None = None  # of the map around the camera

    @property
    def disagrees(self) -> bool:
        """Whether the gyro has lately told of other turns than the images."""
        return self._doubt > MAX_DOUBT

    @property
    def active(self) -> bool:
        return not self.disagrees and any(state.link for state in self._states[1:])

    @property
    def views(self) -> list[View]:
        return [state.view for state in self._states]

    @property
    def gyro_bias(self) -> np.ndarray:
        return self._shared[GYRO_BIAS]

    @property
    def up(self) -> tuple[np.ndarray, float]:
        """A unit vector in the map, and its σ in radians."""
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
            self._shared, self._covariance = (
                change @ self._shared,
                change @ self._covariance @ change.T,
            )

    def is_due(self, stamp_ns: int) -> bool:
        return not (self._states and 0 <= stamp_ns - self._states[-1].stamp_ns < PERIOD_NS)

    def predict(self, stamp_ns: int) -> np.ndarray | None:
        """The camera's pose by dead reckoning, once the scale is known."""
        if not (self.active and self.scale and self.scale.metric):
            return None
        last = self._states[-1]
        link = Preintegration.of(self._imu, last.stamp_ns, stamp_ns, self._shared)
        return link.predict(last.motion, self._shared).world_from_camera if link else None

    def add(self, map_: Map, view: View, stamp_ns: int, focal_px: float) -> None:
        """Make a view the newest state."""
        state, shared = _State(view, stamp_ns, np.zeros(3), None), self._shared
        if not shared[SCALE]:
            shared[SCALE] = USUAL_DEPTH_M / map_.depth(view)
        if self._states and (link := self._link(last := self._states[-1], state)):
            if not shared[DOWN].any():
                shared[DOWN] = -last.view.world_from_camera[:3, :3] @ link.mean_force
            if not last.link:
                last.velocity = shared[SCALE] * (view.centre - last.view.centre) / link.span_s
            state.link, state.velocity = link, link.predict(last.motion, shared).velocity
        self._states.append(state)
        if not self.active:
            self._states, self._prior, self.scale = [state], None, None
        while len(self._states) > STATES and self.scale:
            self._marginalise(map_, focal_px)

    def adjust(self, map_: Map, others: list[View], focal_px: float, given: Scale | None) -> Scale:
        """Refine the states, `others` and their landmarks. `given` is by any other sensor."""
        states, views = self._states, self.views
        moved = views + [each for each in others if not any(each is view for view in views)]
        fixed = bundle.around(map_, moved)
        usual = Scale(USUAL_DEPTH_M / map_.depth(views[-1]), USUAL_DEPTH_SIGMA)
        still = STILL_PX / focal_px * map_.depth(views[-1])
        terms = partial(self._terms, len(moved), len(fixed) < 2, given or usual, still)
        unknowns = np.concatenate([*(state.velocity for state in states), self._shared])
        iterations = ITERATIONS if self.scale and self.scale.metric else FIRST_ITERATIONS
        found = bundle.adjust(map_, moved, fixed, focal_px, iterations, terms, unknowns)
        for state, velocity in zip(states, found.unknowns[:-SHARED].reshape(-1, 3), strict=True):
            state.velocity = velocity
        self._shared = found.unknowns[-SHARED:]

        links = [(a, b) for a, b in pairwise(states) if b.link]
        errors = [b.link.linearise(a.motion, b.motion, self._shared)[0] for a, b in links if b.link]
        covariance = np.linalg.inv(found.hessian) * max(np.median(np.square(errors).mean(1)), 1)
        self._covariance = covariance[-SHARED:, -SHARED:]
        # What counts is the length of the window's path in metres, however the map's unit gives.
        growth = np.zeros(len(covariance))
        stretch = _stretch(np.array([view.world_from_camera for view in views]))
        growth[: len(stretch)] = stretch / (stretch @ stretch + (still / SCALE_WALK) ** 2)
        growth[SCALE - SHARED] = 1 / self._shared[SCALE]
        self.scale = Scale(
            self._shared[SCALE], float(np.sqrt(MAP_DOUBT * growth @ covariance @ growth))
        )
        return self.scale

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
        poses: np.ndarray,
        unknowns: np.ndarray,
    ) -> Normal:
        """All but the images, over `free` poses, the states' velocities and the calibration."""
        count, size, shared = len(self._states), 6 * free + len(unknowns), unknowns[-SHARED:]
        hessian, gradient = np.zeros((size, size)), np.zeros(size)
        if not shared[SCALE] > 0:
            return Normal(np.inf, hessian, gradient)
        motions = list(map(Motion, poses, unknowns[:-SHARED].reshape(-1, 3)))
        poses_at, velocities_at = np.arange(6 * count), 6 * free + np.arange(3 * count)
        own = np.hstack([poses_at.reshape(-1, 6), velocities_at.reshape(-1, 3)])
        both = np.arange(size - SHARED, size)
        parts = [
            (np.append(own[0], both), self._oldest().at(motions[0], shared)),
            (both, _known(shared, given)),
        ]
        for k, state in enumerate(self._states):
            if k and state.link:
                term = _inertial(state.link, motions[k - 1], motions[k], shared, still)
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

    def _oldest(self) -> _Prior:
        if self._prior is None:
            hessian = np.zeros((OWN + SHARED,) * 2)
            hessian[OWN:, OWN:] = np.linalg.inv(self._covariance)
            pose, velocity = self._states[0].motion
            self._prior = _Prior(pose, np.append(velocity, self._shared), hessian, 0 * hessian[0])
        return self._prior

    def _marginalise(self, map_: Map, focal_px: float) -> None:
        """Let the oldest state go. Its view counts as a measurement of its pose."""
        (old, new), shared, size = self._states[:2], self._shared, 2 * OWN + SHARED
        hessian, gradient, depth = np.eye(size) / ANY**2, np.zeros(size), map_.depth(old.view)
        if new.link:
            term = _inertial(new.link, old.motion, new.motion, shared, STILL_PX / focal_px * depth)
            hessian, gradient = hessian + term.hessian, term.gradient
        at, prior = np.r_[:OWN, 2 * OWN : size], self._oldest().at(old.motion, shared)
        hessian[at[:, None], at] += prior.hessian
        gradient[at] += prior.gradient
        seen = tracking.normal(map_, old.view, focal_px)
        hessian[:6, :6] += seen.hessian / MAP_DOUBT
        gradient[:6] += seen.gradient / MAP_DOUBT
        gain = np.linalg.solve(hessian[:OWN, :OWN], hessian[:OWN, OWN:]).T
        hessian = hessian[OWN:, OWN:] - gain @ hessian[:OWN, OWN:]
        gradient = gradient[OWN:] - gain @ gradient[:OWN]

        walks = np.append(np.zeros(OWN), WALKS**2 * abs(new.stamp_ns - old.stamp_ns) / 1e9)
        travel = np.linalg.norm(new.view.centre - old.view.centre) / depth
        walks[OWN + SCALE] = (SCALE_WALK * shared[SCALE]) ** 2 * travel
        fading = np.linalg.inv(np.eye(len(walks)) + hessian * walks)
        hessian, values = fading @ hessian, np.append(new.velocity, shared)
        hessian = (hessian + hessian.T) / 2
        self._prior = _Prior(new.view.world_from_camera, values, hessian, fading @ gradient)
        del self._states[0]


def _inertial(
    link: Preintegration, start: Motion, end: Motion, shared: np.ndarray, still: float
) -> Normal:
    errors, jacobian = link.linearise(start, end, shared)
    if np.linalg.norm((end.world_from_camera - start.world_from_camera)[:3, 3]) < still:
        jacobian[:, 2 * OWN + SCALE] = 0
    return Normal.robust(errors, jacobian, ROBUST_SIGMAS)


def _known(shared: np.ndarray, given: Scale) -> Normal:
    """What holds anew each time, and so is never marginalised: gravity's size, and a scale."""
    size, jacobian = np.linalg.norm(shared[DOWN]), np.zeros((2, SHARED))
    jacobian[0, DOWN] = shared[DOWN] / size / GRAVITY_SIGMA
    jacobian[1, SCALE] = 1 / shared[SCALE] / given.sigma
    errors = np.array(
        [(size - GRAVITY) / GRAVITY_SIGMA, np.log(shared[SCALE] / given.value) / given.sigma]
    )
    return Normal(errors @ errors, jacobian.T @ jacobian, jacobian.T @ errors)


def _stretch(poses: np.ndarray) -> np.ndarray:
    """How the unknowns of these poses change if their path grows about its middle."""
    outwards = poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0)
    return np.pad(np.einsum("nij,ni->nj", poses[:, :3, :3], outwards), ((0, 0), (0, 3))).ravel()
