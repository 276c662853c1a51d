"""Which way the RS camera scans, from many looks at the images."""

from dualbr_ros.reconstruct.checks.evidence import Votes

SURE = 8  # votes


class Direction:
    """A swing at over half the frame rate seems to run backwards, like a wagon wheel in a film.

    It gives itself away by travels that no steady motion would make, and while those last, nothing
    counts against the stated direction.
    """

    def __init__(self) -> None:
        self._stated = Votes(needed=2, limit=SURE)
        self._smooth = Votes(needed=1, limit=4)

    @property
    def reversed(self) -> bool:
        return self._stated.refuted

    @property
    def known(self) -> bool:
        return self._stated.confirmed or self._stated.refuted

    @property
    def young(self) -> bool:
        """Whether there are votes against the stated direction, but not yet enough to be sure."""
        return -SURE < self._stated.total < 0

    def learn(self, votes: int | None) -> None:
        """Take a look's votes for the stated direction, or None if its motion was not smooth."""
        self._smooth.add(-2 if votes is None else 1)
        if not self._smooth.refuted:
            self._stated.add(votes or 0)
        elif self.young:
            self._stated.add(1)
