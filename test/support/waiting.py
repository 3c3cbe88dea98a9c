"""Waiting for something that cannot be watched."""

import http.client
import time
from collections.abc import Callable
from typing import TypeVar

TIMEOUT_SECONDS = 240

T = TypeVar("T")


def eventually(check: Callable[[], T], seconds: float = TIMEOUT_SECONDS) -> T:
    """Repeats a check until it raises no failed assertion or network error, and returns its result."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, OSError, http.client.HTTPException):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.25)
