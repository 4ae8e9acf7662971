"""Time ab.algorithms on the cpu backend beside NumPy, on 16M float32 values.

    python tests/benchmarks/algorithms.py [--wider] [NAME...]

Both sides allocate their result, and ours is waited for. Every result is checked before it is timed.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from timing import Bars, medians

import anabranch as ab

SIDE = 4096


class Data(NamedTuple):
    """The inputs of every case: floats, small integers and booleans, on the host or on the device."""

    values: Any
    labels: Any
    flags: Any


class Case(NamedTuple):
    """One call, which is timed with NumPy and with `ab.algorithms`."""

    run: Callable[[Any, Data], Any]
    """Makes the call on a library, which is `np` or `ab.algorithms`."""
    is_rounded: bool = False
    """Whether the result is rounded. It is then checked against NumPy's for float64 values."""
    bar: float | None = None
    """The least speed over NumPy's that is acceptable."""


CASES = {
    "sum": Case(lambda library, data: library.sum(data.values), is_rounded=True, bar=1),
    "min": Case(lambda library, data: library.min(data.values), bar=1),
    "cumsum": Case(lambda library, data: library.cumsum(data.values), is_rounded=True, bar=1),
    "argsort": Case(lambda library, data: library.argsort(data.values, stable=True), bar=1),
    "sort": Case(lambda library, data: library.sort(data.values), bar=0.8),
}
WIDER_CASES = {
    "argmin": Case(lambda library, data: library.argmin(data.values)),
    "sum_rows": Case(lambda library, data: library.sum(data.values.reshape(SIDE, -1), 1), is_rounded=True),
    "sum_columns": Case(lambda library, data: library.sum(data.values.reshape(SIDE, -1), 0), is_rounded=True),
    "sum_short_rows": Case(lambda library, data: library.sum(data.values.reshape(-1, 4), 1), is_rounded=True),
    "sum_few_columns": Case(lambda library, data: library.sum(data.values.reshape(-1, 4), 0), is_rounded=True),
    "cumsum_columns": Case(lambda library, data: library.cumsum(data.values.reshape(SIDE, -1), 0), is_rounded=True),
    "sort_rows": Case(lambda library, data: library.sort(data.values.reshape(SIDE, -1))),
    "bincount": Case(lambda library, data: library.bincount(data.labels)),
    "bincount_weights": Case(lambda library, data: library.bincount(data.labels, data.values), is_rounded=True),
    "compress": Case(lambda library, data: library.compress(data.flags, data.values)),
}


def make_data() -> Data:
    random, size = np.random.default_rng(0), SIDE * SIDE
    values = random.standard_normal(size, np.float32) + 1
    return Data(values, random.integers(0, 1000, size, np.int32), random.random(size) < 0.5)


def check(name: str, case: Case, host: Data, on_device: Data) -> None:
    got = case.run(ab.algorithms, on_device).numpy()
    if case.is_rounded:
        want = case.run(np, host._replace(values=host.values.astype(np.float64)))
        is_right = got.shape == want.shape and np.allclose(got, want, rtol=1e-5, atol=1e-4)
    else:
        is_right = np.array_equal(got, case.run(np, host))
    if not is_right:
        raise SystemExit(f"{name} differs from NumPy's")


def race(case: Case, host: Data, on_device: Data) -> dict[str, float]:
    runs = {
        "numpy": lambda: case.run(np, host),
        "ours": lambda: (case.run(ab.algorithms, on_device), ab.synchronize("cpu")),
    }
    return medians(runs, rounds=3)


def main() -> None:
    cases = CASES | WIDER_CASES
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(cases))
    parser.add_argument("--wider", action="store_true", help="run the wider set, which has no bars")
    options = parser.parse_args()
    if unknown := set(options.names) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    host, bars = make_data(), Bars()
    on_device = Data(*(ab.asarray(array, device="cpu") for array in host))
    for name in options.names or (WIDER_CASES if options.wider else CASES):
        case = cases[name]
        check(name, case, host, on_device)
        seconds = race(case, host, on_device)
        gain = seconds["numpy"] / seconds["ours"]
        row = "  ".join(f"{who} {value * 1e3:8.2f} ms" for who, value in seconds.items())
        print(f"{name:17} {row}  {gain:6.2f}x NumPy", flush=True)
        if case.bar is not None:
            bars.at_least(f"speed over NumPy's, {name}", gain, case.bar)
    bars.exit()


if __name__ == "__main__":
    main()
