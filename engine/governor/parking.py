"""While guessing does not pay: when to say so, and when to try a drafter again."""

PARKED_AFTER = 4  # rounds without a guess
PROBE_SHARE = 0.005  # of the time, that may go on checking whether a parked drafter pays again


class Parking:
    def __init__(self) -> None:
        self._plain_rounds = 0

    def after(self, rows: int) -> bool:
        """Whether a round of so many rows leaves the reply parked."""
        self._plain_rounds = self._plain_rounds + 1 if rows == 1 else 0
        return self._plain_rounds >= PARKED_AFTER


class Probes:
    """A reply's first probe may take `early_share` of the time, and each later one less."""

    def __init__(self, early_share: float) -> None:
        self.idle_seconds = 0.0  # since the drafter was last asked
        self._early_share = early_share
        self._taken = 0

    def take(self, seconds: float, trust: float) -> bool:
        """Whether a probe that costs this much has been earned, by a drafter so far trusted."""
        share = max(trust * self._early_share / (1 + self._taken), PROBE_SHARE)
        is_due = share * self.idle_seconds >= seconds
        self._taken += is_due
        return is_due
