"""Decides whether a series of samples has levelled off.

The first half of a run is the warm-up. In the second half, a series keeps rising if its rise is both larger than a
tolerance and too steady to be noise. Both measures come from all pairs of samples, so a few outliers change neither.
"""

import itertools
import math
import statistics
from typing import NamedTuple

# The share of its level by which a series may rise over the second half.
TOLERANCE = 0.02
# Noise alone exceeds this score in one run of a hundred.
SIGNIFICANT = 2.33
# With fewer samples, not even a series that rises every time reaches that score.
MIN_SAMPLES = 12


class Trend(NamedTuple):
    level: float
    # From the first sample to the last, along the median of the slopes between all pairs (Theil-Sen).
    rise: float
    # By how many standard deviations the rising pairs outnumber the falling ones (Mann-Kendall).
    score: float

    @property
    def keeps_rising(self) -> bool:
        return self.rise > TOLERANCE * self.level and self.score > SIGNIFICANT


def of_second_half(samples: list[float]) -> Trend:
    half = samples[len(samples) // 2 :]
    count = len(half)
    pairs = itertools.combinations(range(count), 2)
    slopes = [(half[later] - half[earlier]) / (later - earlier) for earlier, later in pairs]

    surplus = sum(slope > 0 for slope in slopes) - sum(slope < 0 for slope in slopes)
    deviation = math.sqrt(count * (count - 1) * (2 * count + 5) / 18)
    return Trend(statistics.median(half), statistics.median(slopes) * (count - 1), surplus / deviation)
