"""`anabranch demo`: checks and times a few kernels against NumPy on each device."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import click
import numpy as np
from rich.table import Column

import anabranch as ab
from anabranch.cli import output
from anabranch.runtime.base import backend_errors

if TYPE_CHECKING:
    from anabranch.cli.samples import Sample

SIDES = (16, 64, 256, 1024)
"""The sides of the square grids that are tried, in order."""
SLOW_SECONDS = 0.03
"""The time of a launch past which no larger one is tried: the next would take sixteen times as long."""
TOLERANCE = 1e-3


class Measurement(NamedTuple):
    """The times and the errors of one sample on one device, on a grid of `side` by `side`."""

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
            reported = set()
            for name, sample in SAMPLES.items():
                status.update(f"Running {name} on {device}")
                cells, failure = _row(sample, device)
                table.add_row(str(device), name, *cells)
                if failure and failure not in reported:
                    reported.add(failure)
                    failures.append(f"{name} on {device}: {failure}")
            table.add_section()
    console.print(table)
    if failures:
        raise click.ClickException("\n".join(failures))


def _row(sample: Sample, device: ab.Device) -> tuple[list[str], str | None]:
    """The cells of a sample's row, and what went wrong, if anything did."""
    try:
        measured = _measure(sample, device)
    except ab.Error as error:
        return ["", "", "", "", "FAILED"], backend_errors.summary(error)
    speed = measured.numpy_seconds / measured.seconds
    cells = [
        f"{measured.side**2:,}",
        f"{measured.seconds * 1e3:.2f} ms",
        f"{measured.numpy_seconds * 1e3:.2f} ms",
        f"{speed:.1f}x" if speed >= 0.1 else f"1/{1 / speed:.0f}",
    ]
    if measured.wrong:
        return [*cells, "WRONG"], f"{measured.wrong:,} results differ from NumPy's"
    return [*cells, "ok"], None


def _measure(sample: Sample, device: ab.Device) -> Measurement:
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
    return Measurement(side, seconds, _best_time(lambda: sample.reference(*inputs)), wrong)


def _prepare(
    sample: Sample, device: ab.Device, inputs: tuple[object, ...], side: int
) -> tuple[Callable[[], None], ab.Array]:
    """Put the inputs on the device, and return a function that launches and waits, and its output array."""
    arrays = [ab.asarray(data, device=device) for data in inputs]
    out = ab.full((side, side), -1, ab.float32, device=device)

    def launch() -> None:
        sample.kernel[side, side](*arrays, out)
        ab.synchronize(device)

    return launch, out


def _best_time(run: Callable[[], object]) -> float:
    """The shortest of up to ten runs, in seconds."""
    times: list[float] = []
    while len(times) < 10 and sum(times) < SLOW_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)
