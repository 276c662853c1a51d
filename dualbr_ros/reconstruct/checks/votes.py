"""Evidence that builds up from one look at the images to the next."""


class Votes:
    """A running sum with limits, so that a settled belief survives a slip but can still change."""

    def __init__(self, needed: float, limit: float) -> None:
        self.total, self._needed, self._limit = 0.0, needed, limit

    def add(self, votes: float) -> None:
        self.total = min(max(self.total + votes, -self._limit), self._limit)

    @property
    def confirmed(self) -> bool:
        return self.total >= self._needed

    @property
    def refuted(self) -> bool:
        return self.total <= -self._needed
