"""Times an action that ends when a pod starts, at every point of the kubelet's beat.

The kubelet looks for started containers once a second. An action that begins as soon as the last one has ended would
always meet the same point of that beat, and take a whole number of seconds. A little more work would then cost either
nothing or a second.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from support.objects import Object

BEAT_SECONDS = 1
# Lets the writes that follow one sample end before the next begins.
GAP_SECONDS = 0.5

T = TypeVar("T")


def time_each(items: Sequence[T], action: Callable[[T], None], between: Callable[[], None] = lambda: None) -> Object:
    """Returns the fields of a result. The pauses before the samples are spread evenly over one beat."""
    times = []
    for index, item in enumerate(items):
        if index:
            time.sleep(GAP_SECONDS + BEAT_SECONDS * index / len(items))
            between()

        start = time.monotonic()
        action(item)
        times.append(time.monotonic() - start)

    return {
        "seconds": round(statistics.median(times), 3),
        "mean_s": round(statistics.mean(times), 3),
        "samples_s": [round(seconds, 2) for seconds in sorted(times)],
    }
