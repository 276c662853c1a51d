"""A look at a pair: an iterated Kalman update, in which the pair is solved again as need be."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.physics.estimate import Images, PhysicsEstimate
from dualbr_ros.reconstruct.physics.estimator import Estimator
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.trace import Trace
from dualbr_ros.reconstruct.state import evidence
from dualbr_ros.reconstruct.state.filter import DEFOCUS_UNIT, Evidence, Part, RigState

RETRIES = 3


@dataclass(frozen=True)
class LoadedPair:
    """A pair as it was stated, ready to be solved under any state."""

    estimator: Estimator
    stated: Measurement
    images: Images
    views: Views
    last: PhysicsEstimate | None

    def solved(self, state: RigState, refit_photometry: bool = True) -> PhysicsEstimate:
        """From the last pair's alignment, as far as that pair could tell it from motion.

        Only a blur shows the motion apart from where the rows lie, so the rest is the state's.
        """
        alignment = None
        if self.last and self.last.rs_image.solved:
            motion = self.last.motion
            blurred = motion.shutters[0].exposure / motion.duration
            alignment = self._alignment(state).lerp(motion.alignment, blurred)
        return self.estimator.estimate(*self._under(state), self.last, alignment, refit_photometry)

    def solved_again(self, state: RigState) -> PhysicsEstimate:
        """From the state's alignment, as the last pair's may have made up for a wrong timing."""
        return self.estimator.estimate(*self._under(state), self.last, self._alignment(state))

    def _alignment(self, state: RigState) -> Tensor:
        return self.views.other.new_tensor(state.mean[:6]).view(2, 3)

    def _under(self, state: RigState) -> tuple[Measurement, Images, Views]:
        views = self.views.softened(DEFOCUS_UNIT * state.in_force[Part.DEFOCUS])
        return state.applied(self.stated), self.images, views


def look(
    pair: LoadedPair,
    state: RigState,
    estimate: PhysicsEstimate,
    trace: Trace | None,
    of_gyro: Evidence | None,
) -> tuple[RigState, PhysicsEstimate]:
    """The state after all that a pair shows, and the pair's estimate under that state."""
    prior = state.drifted(pair.stated.exposure_given)
    posterior = prior = prior.updated(of_gyro) if of_gyro else prior
    paired = pair.stated.gs is not None
    for remaining in range(RETRIES, -1, -1):
        if paired and estimate.fit.explained:
            posterior = prior.updated(evidence.of_pair(estimate, pair.stated, state))
        if not (remaining and posterior.differs_from(state)):
            break
        # What one round has refuted stays so in the next, or the two would take turns.
        prior = replace(prior, patience=np.maximum(prior.patience, posterior.refuted))
        state, estimate = posterior, pair.solved_again(posterior)

    if trace and paired and estimate.fit.explained:
        scale = evidence.of_trace(trace.to(estimate.rs_image), state)
        posterior = posterior.updated(scale) if scale else posterior
    if posterior.scan_reversed != state.scan_reversed:
        posterior = state.with_direction(posterior.forward)
        return posterior, replace(pair, last=None).solved(posterior)
    return posterior, pair.solved_again(posterior) if posterior.differs_from(state) else estimate
