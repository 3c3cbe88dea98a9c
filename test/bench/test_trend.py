"""The soak's verdict on series whose truth is known. `make test-soak` runs this first."""

import random
import unittest

import trend

ROUNDS = range(68)


def noisy(series: list[float], mib: float) -> list[float]:
    noise = random.Random(1)
    return [value + noise.uniform(-mib, mib) for value in series]


class Verdict(unittest.TestCase):
    def test_a_series_that_levels_off_passes(self) -> None:
        cases = {
            "flat": [26.0 for _ in ROUNDS],
            "flat and noisy": noisy([26.0 for _ in ROUNDS], 2),
            "a warm-up": noisy([20 + min(number, 25) * 0.3 for number in ROUNDS], 0.2),
            "a spike at the end": [40.0 if number > 65 else 26.0 for number in ROUNDS],
            "a sawtooth": [26.0 + number % 3 for number in ROUNDS],
            "falling": [30 - number * 0.05 for number in ROUNDS],
        }
        for name, series in cases.items():
            with self.subTest(name):
                self.assertFalse(trend.of_second_half(series).keeps_rising)

    def test_a_series_that_keeps_rising_fails(self) -> None:
        cases = {
            "a MiB in each quarter": noisy([26 + number / 17 for number in ROUNDS], 0.5),
            "20 KiB in each round": [26 + number * 0.02 for number in ROUNDS],
            "in steps": [26.0 + number // 12 for number in ROUNDS],
            "the shortest run": [26 + number * 0.2 for number in range(trend.MIN_SAMPLES)],
        }
        for name, series in cases.items():
            with self.subTest(name):
                self.assertTrue(trend.of_second_half(series).keeps_rising)


if __name__ == "__main__":
    unittest.main()
