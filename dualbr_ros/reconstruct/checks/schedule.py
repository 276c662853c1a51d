"""When to look at the images, which costs some milliseconds."""

from dualbr_ros.reconstruct.checks.cues import NOISE, Cues

SLOWER = 4  # each pause is this many times the last, while all is well
LIGHT_CHANGED = 0.08  # of the GS view's level over the RS view's, as when one exposure changes
MORE_MOTION = 1.5  # times the most that any look has had


class Schedule:
    """At every trigger while something is in doubt, and ever more seldom while all is well.

    Two cues cut a pause short: the light changing in one view alone, and
    more motion than before while a check is still waiting for some.
    """

    def __init__(self, longest_pause: int) -> None:
        self.longest_pause = longest_pause
        self._pause, self._waited = 1, 0
        self._motion = self._most_motion = 0.0
        self._light = self._light_at_look = 1.0

    def is_due(self, cues: Cues | None, needs_motion: bool) -> bool:
        """Count the next trigger, which has cues if it has both images."""
        self._waited += 1
        if cues:
            self._light, self._motion = cues.light, cues.changes[0]
        return bool(
            self._waited >= self._pause
            or abs(self._light / self._light_at_look - 1) > LIGHT_CHANGED
            or (needs_motion and self._motion > MORE_MOTION * self._most_motion + NOISE)
        )

    def looked(self, doubt: bool) -> None:
        self._pause = 1 if doubt else min(SLOWER * self._pause, self.longest_pause)
        self._waited, self._light_at_look = 0, self._light
        self._most_motion = max(self._most_motion, self._motion)

    def hurry(self) -> None:
        """Make the next trigger due."""
        self._waited = self._pause
