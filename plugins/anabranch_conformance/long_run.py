"""`python -m anabranch_conformance.long_run`: checks thousands of generated kernels or programs, and can be resumed."""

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
from anabranch_conformance import programs
from anabranch_conformance.fuzzer import FAMILIES, SHARE_OF_LARGE, GeneratedKernel, check_seed
from anabranch_conformance.fuzzer.reproducer import reproducer

_SECONDS_TO_WARN = 60
_SECONDS_TO_HANG = 600
_SECONDS_BETWEEN_LINES = 30

Keep = Callable[[str], None]


class ProgressLog:
    """A text file that holds the progress of any number of runs, each known by its title."""

    def __init__(self, path: Path, title: str) -> None:
        self._path = path
        self._title = title
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        lines = re.findall(rf"^{re.escape(self._title)}: (\d+) checked, (\d+) disagree", text, re.MULTILINE)
        self.checked, self.disagreements = map(int, lines[-1] if lines else (0, 0))

    def add(self, problem: str | None) -> None:
        """Counts one case, and writes down its disagreement if it has one."""
        self.checked += 1
        if problem:
            self.disagreements += 1
            self._append(f"\n=== {self._title}, number {self.checked}: {problem}")
            self.save()

    def save(self) -> None:
        """Appends the counts, from which a later run resumes."""
        self._append(f"{self._title}: {self.checked} checked, {self.disagreements} disagree")

    def _append(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text + "\n")
        click.echo(text)


def _check_kernel(rng: random.Random, keep: Keep, families: Sequence[str], large: float) -> str | None:
    def announce(kernel: GeneratedKernel) -> None:
        keep("\n".join(map(reproducer, kernel.cases())))

    (family,) = rng.choices(families, [FAMILIES[each].weight for each in families])
    small, may_fault = rng.random() >= large, rng.random() < 0.4
    return check_seed(family, rng.getrandbits(48), may_fault=may_fault, small=small, announce=announce)


def _check_program(rng: random.Random, keep: Keep, large: float) -> str | None:
    script = programs.generate(rng.getrandbits(48), ab.current_device().capabilities, large=rng.random() < large)
    keep(programs.reproducer(script))
    return programs.find_disagreement(script)


def _check(generated: Callable[[random.Random, Keep], str | None], seed: int, latest: Path, number: int) -> str | None:
    """Generates and checks the run's `number`th case. Returns its disagreement, or None."""

    def keep(script: str) -> None:
        """Saves the case's reproducer before it runs, in case the process dies."""
        latest.write_text(script, encoding="utf-8")
        faulthandler.dump_traceback_later(_SECONDS_TO_HANG, exit=True)

    warning = f"Number {number + 1} has taken {_SECONDS_TO_WARN} s, and may never end. {latest} holds it."
    timer = threading.Timer(_SECONDS_TO_WARN, click.echo, [warning], {"err": True})
    timer.start()
    try:
        return generated(random.Random(f"{seed} {number}"), keep)
    finally:
        timer.cancel()


def _run(log: ProgressLog, check: Callable[[int], str | None], count: float, seconds: float) -> None:
    """Checks cases until the log counts `count` of them, or the time is up."""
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
@click.option("--count", type=click.IntRange(1), help="How many cases, in all.  [default: 2000, without --minutes]")
@click.option("--minutes", type=click.FloatRange(0), help="Stop after this long.")
@click.option("--family", "families", type=click.Choice([*FAMILIES]), multiple=True, help="Only these kinds of kernel.")
@click.option("--programs", "whole", is_flag=True, help="Compare whole programs, fused and unfused, and not kernels.")
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed gives other cases.")
@click.option(
    "--large",
    type=click.FloatRange(0, 1),
    help="The share of cases that are large. Some compilers take minutes over a large kernel.  "
    f"[default: {SHARE_OF_LARGE} of kernels, and no programs]",
)
@click.option(
    "--log",
    "path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    required=True,
    help="Gets the count and any reproducers. A run goes on from the count that it finds there.",
)
def main(
    spec: str,
    count: int | None,
    minutes: float | None,
    families: Sequence[str],
    whole: bool,
    seed: int,
    large: float | None,
    path: Path,
) -> None:
    """Check generated kernels against the oracle, or programs against themselves. The status is 0 only if all agree."""
    if whole and families:
        raise click.UsageError("--family chooses among kernels, so it cannot go with --programs")
    generated = (
        functools.partial(_check_program, large=large or 0)
        if whole
        else functools.partial(
            _check_kernel, families=families or [*FAMILIES], large=SHARE_OF_LARGE if large is None else large
        )
    )
    faulthandler.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="anabranch-conformance-") as cache:
        os.environ["ANABRANCH_CACHE_DIR"] = cache
        try:
            with ab.device(spec) as device:
                log = ProgressLog(path, f"{device}{' programs' * whole} seed {seed}")
                latest = path.with_name(f"{path.name}.latest.py")
                check = functools.partial(_check, generated, seed, latest)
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
