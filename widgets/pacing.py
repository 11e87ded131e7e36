"""Fits a stream's frames between the user's keys, since a key waits for a frame in progress."""

from time import monotonic

_ECHOED, _BETWEEN_KEYS, _PAUSED = 0.008, 0.04, 0.3
"""Seconds after a key: it is on screen; the next may soon come; the typing has stopped."""
LOOK_SECONDS = 0.02

_last_key = 0.0


def key_pressed() -> None:
    global _last_key
    _last_key = monotonic()


def is_time_to_draw() -> bool:
    since = monotonic() - _last_key
    return _ECHOED < since < _BETWEEN_KEYS or since > _PAUSED
