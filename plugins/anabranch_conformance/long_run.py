"""`python -m anabranch_conformance.long_run`: checks thousands of generated kernels, and can be resumed."""

from __future__ import annotations

import faulthandler
import functools
import math
import os
import random
import re
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click

import anabranch as ab
from anabranch_conformance.fuzzer import FAMILIES, SHARE_OF_LARGE, GeneratedKernel, check_seed
from anabranch_conformance.fuzzer.reproducer import reproducer

_SECONDS_TO_WARN = 60
_SECONDS_TO_HANG = 600
_SECONDS_BETWEEN_LINES = 30


class ProgressLog:
    """A text file that holds the progress of any number of runs, each known by its device and seed."""

    def __init__(self, path: Path, device: ab.Device, seed: int) -> None:
        self._path = path
        self._title = f"{device} seed {seed}"
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        lines = re.findall(rf"^{re.escape(self._title)}: (\d+) checked, (\d+) disagree", text, re.MULTILINE)
        self.checked, self.disagreements = map(int, lines[-1] if lines else (0, 0))

    def add(self, problem: str | None) -> None:
        """Counts one kernel, and writes down its disagreement if it has one."""
        self.checked += 1
        if problem:
            self.disagreements += 1
            self._append(f"\n=== {self._title}, kernel {self.checked}: {problem}")
            self.save()

    def save(self) -> None:
        """Appends the counts, from which a later run resumes."""
        self._append(f"{self._title}: {self.checked} checked, {self.disagreements} disagree")

    def _append(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text + "\n")
        click.echo(text)


def _check(seed: int, number: int, families: Sequence[str], large: float, latest: Path) -> str | None:
    """Generates and checks the run's `number`th kernel. Returns its disagreement, or None."""

    def keep_script(kernel: GeneratedKernel) -> None:
        """Saves the kernel's reproducer before it runs, in case the process dies."""
        latest.write_text("\n".join(map(reproducer, kernel.cases())), encoding="utf-8")
        faulthandler.dump_traceback_later(_SECONDS_TO_HANG, exit=True)

    rng = random.Random(f"{seed} {number}")
    (family,) = rng.choices(families, [FAMILIES[each].weight for each in families])
    small, may_fault = rng.random() >= large, rng.random() < 0.4
    warning = f"Kernel {number + 1} has taken {_SECONDS_TO_WARN} s, and may never end. {latest} holds it."
    timer = threading.Timer(_SECONDS_TO_WARN, click.echo, [warning], {"err": True})
    timer.start()
    try:
        return check_seed(family, rng.getrandbits(48), may_fault=may_fault, small=small, announce=keep_script)
    finally:
        timer.cancel()


def _run(log: ProgressLog, check: Callable[[int], str | None], count: float, seconds: float) -> None:
    """Checks kernels until the log counts `count` of them, or the time is up."""
    saved = start = time.monotonic()
    try:
        while log.checked < count and time.monotonic() < start + seconds:
            log.add(check(log.checked))
            if time.monotonic() > saved + _SECONDS_BETWEEN_LINES:
                log.save()
                saved = time.monotonic()
    finally:
        faulthandler.cancel_dump_traceback_later()
        log.save()


@click.command()
@click.option("--device", "spec", required=True, metavar="NAME", help="The device to test.")
@click.option("--count", type=click.IntRange(1), help="How many kernels, in all.  [default: 2000, without --minutes]")
@click.option("--minutes", type=click.FloatRange(0), help="Stop after this long.")
@click.option("--family", "families", type=click.Choice([*FAMILIES]), multiple=True, help="Only these kinds of kernel.")
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed gives other kernels.")
@click.option(
    "--large",
    type=click.FloatRange(0, 1),
    default=SHARE_OF_LARGE,
    show_default=True,
    help="The share of kernels that are large. Some compilers take minutes over one.",
)
@click.option(
    "--log",
    "path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    required=True,
    help="Gets the count and any reproducers. A run goes on from the count that it finds there.",
)
def main(
    spec: str, count: int | None, minutes: float | None, families: Sequence[str], seed: int, large: float, path: Path
) -> None:
    """Check generated kernels against the oracle. The status is 0 only if all agree."""
    faulthandler.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="anabranch-conformance-") as cache:
        os.environ["ANABRANCH_CACHE_DIR"] = cache
        try:
            with ab.device(spec) as device:
                log = ProgressLog(path, device, seed)
                latest = path.with_name(f"{path.name}.latest.py")
                check = functools.partial(_check, seed, families=families or [*FAMILIES], large=large, latest=latest)
                if minutes is None:
                    _run(log, check, count or 2000, math.inf)
                else:
                    _run(log, check, count or math.inf, 60 * minutes)
                latest.unlink(missing_ok=True)
        except (ab.BackendUnavailableError, OSError) as error:
            raise click.ClickException(getattr(error, "message", str(error))) from error
    raise SystemExit(1 if log.disagreements else 0)


if __name__ == "__main__":
    main()
