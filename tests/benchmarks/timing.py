"""The timing method of every benchmark, and the report of each figure against its bar: the goal that it must meet."""

import math
import statistics
import time
from collections.abc import Callable, Iterable

Run = Callable[[], object]


def medians(runs: dict[str, Run], rounds: int = 5) -> dict[str, float]:
    """Seconds for each run: the median, over interleaved rounds, of its best time in a burst of calls.

    A burst is long enough for a woken thread pool to settle. A pause before it lets the last run's pool stop spinning.
    """
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.02)
            burst: list[float] = []
            while sum(burst) < 0.1:
                start = time.perf_counter()
                run()
                burst.append(time.perf_counter() - start)
            times[name].append(min(burst))
    return {name: statistics.median(values) for name, values in times.items()}


def best_of(runs: list[Run]) -> Run:
    """The quickest of several runs that do the same work."""
    for run in runs:
        run()
    seconds = medians({str(number): run for number, run in enumerate(runs)}, rounds=1)
    return runs[int(min(seconds, key=seconds.__getitem__))]


def geometric_mean(ratios: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, ratios)))


class Bars:
    """Prints each figure beside its bar, and remembers whether any was missed."""

    def __init__(self) -> None:
        self.missed = 0

    def at_least(self, name: str, figure: float, bar: float) -> None:
        self._report(f"{name}: {figure:.2f} (at least {bar})", figure >= bar)

    def at_most(self, name: str, figure: float, bar: float) -> None:
        self._report(f"{name}: {figure:.2f} (at most {bar})", figure <= bar)

    def _report(self, line: str, holds: bool) -> None:
        self.missed += not holds
        print(("ok      " if holds else "MISSED  ") + line)

    def exit(self) -> None:
        raise SystemExit(1 if self.missed else 0)
