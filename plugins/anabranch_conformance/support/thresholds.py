"""Samples a large buffer at the offsets where hardware goes wrong, so that a rule can leave the rest untouched."""

from __future__ import annotations

import numpy as np

from anabranch import spi
from anabranch_conformance.support.bare_driver import BareDriver, Bytes, random_bytes

SLACK = 1 << 17
"""How far a buffer goes past its threshold."""
WINDOW = 96
"""The bytes in each window."""
HIGH_THRESHOLDS = tuple(1 << power for power in range(25, 33))
"""The thresholds above 16 MiB. A rule goes past the highest that the device allows."""


def thresholds(nbytes: int) -> list[int]:
    """Returns the powers of two, from 64 KiB on, that a buffer of this size goes well past."""
    return [1 << power for power in range(16, 64) if (1 << power) + SLACK <= nbytes]


class Windows:
    """Short runs of bytes in a range of `nbytes`: at both ends, across each threshold, and a few in between."""

    def __init__(self, nbytes: int) -> None:
        across = [threshold - WINDOW // 2 for threshold in thresholds(nbytes + SLACK // 2)]
        between = range(nbytes // 56 * 4 + 4 * WINDOW, nbytes - 2 * WINDOW, nbytes // 28 * 4)
        apart = [start for start in between if all(abs(start - other) >= WINDOW for other in across)]
        self.starts = sorted([0, *across, *apart, nbytes - WINDOW])

    def pattern(self, seed: int) -> Bytes:
        """Returns a row of seeded bytes for each window."""
        return random_bytes(len(self.starts) * WINDOW, seed).reshape(-1, WINDOW)

    def write(self, bare: BareDriver, buffer: spi.Buffer, at: int, rows: Bytes) -> None:
        for start, row in zip(self.starts, rows, strict=True):
            bare.write(bare.first, buffer, at + start, row)

    def read(self, bare: BareDriver, buffer: spi.Buffer, at: int) -> Bytes:
        rows = [bare.read(bare.first, buffer, at + start, WINDOW) for start in self.starts]
        bare.finish(bare.first)
        return np.array(rows)

    def indices(self) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
        """Returns the indices of the windows' bytes in a host array, a row for each window."""
        return np.add.outer(np.array(self.starts, np.int64), np.arange(WINDOW))

    def assert_equal(self, found: Bytes, expected: Bytes, what: str) -> None:
        wrong = [
            f"{start:,}"
            for start, *rows in zip(self.starts, found, expected, strict=True)
            if np.any(np.subtract(*rows))
        ]
        assert not wrong, f"{what} is wrong in the {WINDOW} bytes from each of {'; '.join(wrong)}"
