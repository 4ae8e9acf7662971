"""Time each program in docs/examples beside the library that it is checked against, or NumPy.

    python tests/benchmarks/examples.py [--device SPEC] [NAME...]

Ours goes from host data to host results, with its kernels already compiled. Every result is checked before it is timed.
"""

import argparse
import asyncio
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, spatial
from skimage.transform import iradon
from timing import Bars, medians

import anabranch as ab

sys.path.insert(0, str(Path(__file__).parents[2] / "docs" / "examples"))
import channel
import molecules
import options
import service
import tomography


class Race(NamedTuple):
    """One example beside a rival library: what the work is, the rival's name, and a function for each side."""

    work: str
    rival: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    tolerance: float
    """The greatest difference allowed, as a share of the greatest value in the rival's result."""
    bar: float | None = None
    """The least speed over the rival's that is acceptable."""


def race_tomography() -> Race:
    sinogram = tomography.scan_phantom(400, 360).astype(np.float32)
    ours, theirs = lambda: tomography.reconstruct(sinogram), lambda: iradon(sinogram)
    return Race("400 x 400 pixels, 360 angles", "scikit-image", ours, theirs, 1e-3, bar=5)


def numpy_channel(width: int, length: int, viscosity: float, steps: int) -> Any:
    rate, force = 1 / (3 * viscosity + 0.5), 8 * viscosity * channel.PEAK_SPEED / width**2
    (dy, dx), weights = np.float32(channel.MOVES).T[..., None, None], np.float32(channel.WEIGHTS)[:, None, None]
    cells = np.zeros((9, width, length), np.float32)
    for _ in range(steps):
        f = np.stack([np.roll(plane, move, (0, 1)) for plane, move in zip(cells, channel.MOVES, strict=True)])
        f[[2, 5, 6], 0], f[[4, 7, 8], -1] = cells[[4, 7, 8], 0], cells[[2, 5, 6], -1]
        ux, uy = (dx * f).sum(0) + force / 2, (dy * f).sum(0)
        along = dx * ux + dy * uy
        equilibrium = weights * (f.sum(0) - 1.5 * (ux * ux + uy * uy) + along * (3 + 4.5 * along))
        cells = f + rate * (equilibrium - f) + (1 - rate / 2) * force * weights * (3 * (dx - ux) + 9 * along * dx)
    return ux


def race_channel() -> Race:
    def ours() -> Any:
        return channel.simulate(32, 256, 0.2, 1e-2)

    steps = ours()[1]
    work = f"32 x 256 cells, {steps} steps"
    return Race(work, "NumPy", lambda: ours()[0], lambda: numpy_channel(32, 256, 0.2, steps), 1e-3)


def race_molecules() -> Race:
    points, _, length = molecules.crystal(30, 0.8, 0)
    points = np.float32(points + np.random.default_rng(0).uniform(-0.1, 0.1, points.shape))
    atoms = points.shape[1]

    def ours() -> Any:
        forces = ab.empty(points.shape, ab.float32)
        molecules.find_forces(ab.asarray(points), length, forces, ab.empty(atoms, ab.float32))
        return forces.numpy()

    def theirs() -> Any:
        i, j = spatial.KDTree(points.T, boxsize=length).query_pairs(molecules.CUTOFF, output_type="ndarray").T
        offsets = points[:, i] - points[:, j]
        offsets -= length * np.rint(offsets / length)
        inverse = 1 / (offsets * offsets).sum(0)
        sixth = inverse * inverse * inverse
        pushes = offsets * (24 * inverse * sixth * (2 * sixth - 1))
        return np.array([np.bincount(i, push, atoms) - np.bincount(j, push, atoms) for push in pushes])

    return Race(f"the forces on {atoms} atoms", "SciPy's KDTree", ours, theirs, 1e-3)


def race_options() -> Race:
    market, strikes, paths, steps = options.Market(100.0, 0.03, 0.25, 1.0), range(70, 131, 5), 1_000_000, 52
    spot, rate, volatility, years = market

    def theirs() -> Any:
        random, dt = np.random.default_rng(0), years / steps
        growth, total = np.zeros((2, paths), np.float32)
        for _ in range(steps):
            growth += (rate - volatility**2 / 2) * dt + volatility * dt**0.5 * random.standard_normal(paths, np.float32)
            total += growth
        prices = spot * np.exp([growth, total / steps])
        payoffs = (np.maximum(prices - strike, 0) for strike in strikes)
        return np.exp(-rate * years) * np.array([(each.mean(1), each.std(1)) for each in payoffs])[:, 0].T

    work = f"{paths} paths of {steps} steps"
    return Race(work, "NumPy", lambda: options.monte_carlo(market, strikes, paths, steps)[0], theirs, 5e-3)


def race_service() -> Race:
    images = np.random.default_rng(0).random((40, 600, 600), np.float32)

    async def serve() -> Any:
        server = service.Service(32 << 20)
        answers = await asyncio.gather(*(server.handle(image, 6.0, None) for image in images))
        server.context.close()
        return answers

    def theirs() -> Any:
        return [ndimage.gaussian_filter(image, 6.0, mode="nearest") for image in images]

    return Race("40 images of 600 x 600", "SciPy", lambda: asyncio.run(serve()), theirs, 1e-5)


RACES = {
    "tomography": race_tomography,
    "channel": race_channel,
    "molecules": race_molecules,
    "options": race_options,
    "service": race_service,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RACES))
    parser.add_argument("--device", default="cpu")
    chosen, bars = parser.parse_args(), Bars()
    if unknown := set(chosen.names) - set(RACES):
        parser.error(f"no such example: {', '.join(sorted(unknown))}")
    ab.set_default_device(chosen.device)
    for name in chosen.names or RACES:
        race = RACES[name]()
        got, want = np.array(race.ours()), np.array(race.theirs())
        if got.shape != want.shape or not np.abs(got - want).max() <= race.tolerance * np.abs(want).max():
            raise SystemExit(f"{name} differs from {race.rival}")
        ours, theirs = medians({"ours": race.ours, "theirs": race.theirs}, rounds=3).values()
        times = f"ours {ours * 1e3:7.1f} ms  {race.rival} {theirs * 1e3:.1f} ms"
        print(f"{name:11} {race.work:30} {times}  {theirs / ours:.1f}x", flush=True)
        if race.bar is not None:
            bars.at_least(f"speed over {race.rival}, {name}", theirs / ours, race.bar)
    bars.exit()


if __name__ == "__main__":
    main()
