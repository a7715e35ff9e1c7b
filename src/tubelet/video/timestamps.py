"""Strictly increasing times from timestamps that may be missing, repeated or reset."""

import math
from dataclasses import dataclass, field

_MAX_BACKWARD_JITTER = 0.5  # seconds: a longer step back starts a new recording
_MIN_TIME_STEP = 0.001


@dataclass
class TimestampNormalizer:
    """Gives each frame its seconds from the first one."""

    frame_duration: float  # the nominal seconds between frames
    max_pause: float = math.inf  # a longer step forwards is a new recording too
    offsets: list[float] = field(default_factory=list)  # time minus timestamp, by recording
    time: float | None = None

    def normalize_timestamp(self, timestamp: float | None) -> float:
        """Returns the next frame's time from its `timestamp` in seconds, or None if missing."""
        expected = 0.0 if self.time is None else self.time + self.frame_duration
        if timestamp is None:
            self.time = expected
            return expected
        jump = timestamp + self.offsets[-1] - (self.time or 0) if self.offsets else math.inf
        if not -_MAX_BACKWARD_JITTER < jump < self.max_pause:
            self.offsets.append(expected - timestamp)
        time = round(timestamp + self.offsets[-1], 9)
        self.time = time if self.time is None or time > self.time else self.time + _MIN_TIME_STEP
        return self.time
