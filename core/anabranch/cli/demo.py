"""`anabranch demo`."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import click
import numpy as np
from rich.table import Column

import anabranch as ab
from anabranch.cli import output
from anabranch.runtime import starting

if TYPE_CHECKING:
    from anabranch.cli.samples import Sample

SIDES = (16, 64, 256, 1024)
SLOW_SECONDS = 0.03
"""Once a launch takes this long, no larger one is tried: the next would take sixteen times as long."""
TOLERANCE = 1e-3


class Outcome(NamedTuple):
    side: int
    seconds: float
    numpy_seconds: float
    wrong: int
    """How many results differ from NumPy's, or 0 if rounding explains them."""


@click.command()
@click.option("--device", "specs", multiple=True, metavar="SPEC", help="Use only this device. May be repeated.")
def demo(specs: tuple[str, ...]) -> None:
    """Run a few kernels on each device, and check and time them against NumPy."""
    from anabranch.cli.samples import SAMPLES

    devices = [ab.device(spec) for spec in specs] or ab.devices()
    if not devices:
        raise click.ClickException("there is no device; `anabranch devices` says why")
    numbers = (Column(heading, justify="right") for heading in ("Items", "Time", "NumPy", "Speed"))
    table = output.table("Device", "Kernel", *numbers, "Result")
    console = output.console()
    failures = []
    with console.status("") as status:
        for device in devices:
            told = set()
            for name, sample in SAMPLES.items():
                status.update(f"Running {name} on {device}")
                cells, failure = _row(sample, device)
                table.add_row(str(device), name, *cells)
                if failure and failure not in told:
                    told.add(failure)
                    failures.append(f"{name} on {device}: {failure}")
            table.add_section()
    console.print(table)
    if failures:
        raise click.ClickException("\n".join(failures))


def _row(sample: Sample, device: ab.Device) -> tuple[list[str], str | None]:
    """The cells of a sample's row, and what went wrong, if anything did."""
    try:
        outcome = _race(sample, device)
    except ab.Error as error:
        return ["", "", "", "", "FAILED"], starting.summary(error)
    speed = outcome.numpy_seconds / outcome.seconds
    cells = [
        f"{outcome.side**2:,}",
        f"{outcome.seconds * 1e3:.2f} ms",
        f"{outcome.numpy_seconds * 1e3:.2f} ms",
        f"{speed:.1f}x" if speed >= 0.1 else f"1/{1 / speed:.0f}",
    ]
    if outcome.wrong:
        return [*cells, "WRONG"], f"{outcome.wrong:,} results differ from NumPy's"
    return [*cells, "ok"], None


def _race(sample: Sample, device: ab.Device) -> Outcome:
    """Run the sample at the largest size that the device does quickly."""
    for side in SIDES:
        inputs = sample.inputs(side)
        launch, out = _prepare(sample, device, inputs, side)
        launch()  # Not timed, since it compiles: on some drivers, again for each shape of grid.
        seconds = _best_time(launch)
        if seconds > SLOW_SECONDS:
            break
    differ = ~np.isclose(out.numpy(), sample.reference(*inputs), rtol=TOLERANCE, atol=TOLERANCE)
    wrong = int(differ.sum()) if differ.mean() > sample.outliers else 0
    return Outcome(side, seconds, _best_time(lambda: sample.reference(*inputs)), wrong)


def _prepare(
    sample: Sample, device: ab.Device, inputs: tuple[object, ...], side: int
) -> tuple[Callable[[], None], ab.Array]:
    arrays = [ab.asarray(data, device=device) for data in inputs]
    out = ab.full((side, side), -1, ab.float32, device=device)

    def launch() -> None:
        sample.kernel[side, side](*arrays, out)
        ab.synchronize(device)

    return launch, out


def _best_time(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 10 and sum(times) < SLOW_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)
