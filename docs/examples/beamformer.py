"""Find radio sources in the sky from the complex samples of a small array of antennas.

    python beamformer.py [--samples N] [--width PIXELS] [--noise LEVEL] [--output FILE] [--device SPEC]

Each pixel steers the array towards one direction. Delay-and-sum adds the antennas in phase. Capon's method also turns
the array's nulls towards every other direction, and so tells apart two sources that share a beam.
"""

import numpy as np
from common import Parser

import anabranch as ab

ANTENNAS = np.array([[np.cos(turn), np.sin(turn)] for turn in np.arange(7) * 2 * np.pi / 7] + [[0, 0]]) * 0.55
"""East and north, in wavelengths."""
SOURCES = np.array([[0.1, 0.3], [0.4, 0.15], [-0.5, -0.4]])
"""The east and north parts of the unit vector towards each."""


@ab.kernel(float_type=ab.float32)
def correlate(signals, covariance):
    i, j = ab.index()
    covariance[i, j] = np.mean(signals[i] * signals[j].conj())


@ab.kernel
def invert(covariance, inverse):
    inverse[...] = np.linalg.inv(covariance)


@ab.kernel(float_type=ab.float32)
def steer(covariance, inverse, delay_and_sum, capon):
    pixel = ab.index()
    direction = 2 * np.array(pixel[::-1]) / (len(capon) - 1) - 1
    phases = np.exp(2j * np.pi * (ANTENNAS @ direction))
    delay_and_sum[pixel] = np.vdot(phases, covariance @ phases).real / len(phases) ** 2
    capon[pixel] = 1 / np.vdot(phases, inverse @ phases).real


def map_sky(signals, width):
    """The power from each direction, by delay-and-sum and by Capon's method. `signals` has a row for each antenna."""
    covariance, inverse = (ab.empty((len(signals),) * 2, ab.complex64) for _ in range(2))
    maps = np.empty((2, width, width), np.float32)
    correlate[covariance.shape](ab.asarray(signals, ab.complex64), covariance)
    invert[1](covariance, inverse)
    steer[width, width](covariance, inverse, *maps)
    return maps


def listen(samples, noise):
    """What the antennas receive from sources of unit power."""
    random = np.random.default_rng(0)

    def hiss(rows):
        return random.normal(size=(rows, samples, 2)) @ [1, 1j] / np.sqrt(2)

    return np.exp(2j * np.pi * ANTENNAS @ SOURCES.T) @ hiss(len(SOURCES)) + noise * hiss(len(ANTENNAS))


def main(arguments=None):
    parser = Parser("beamformer", __doc__)
    parser.add_number("--samples", 4096, 16, 10**7, "from each antenna")
    parser.add_number("--width", 401, 8, 4096, "of the maps, in pixels")
    parser.add_number("--noise", 0.1, 0.02, 10, "of each antenna, as a share of a source's amplitude")
    options = parser.parse_args(arguments)
    with parser.running(options) as panels:
        maps = map_sky(listen(options.samples, options.noise), options.width)
        north, east = 2 * np.array(np.unravel_index(maps[1].argmax(), maps[1].shape)) / (options.width - 1) - 1
        print(f"{len(ANTENNAS)} antennas: the brightest direction is {east:.2f} east, {north:.2f} north.")
        for panel, title, power in zip(panels, ("Delay-and-sum", "Capon"), maps, strict=True):
            picture = panel.imshow(10 * np.log10(power), origin="lower", extent=(-1, 1, -1, 1))
            panel.figure.colorbar(picture, label="dB")
            panel.plot(*SOURCES.T, "r+")
            panel.set(title=title, xlabel="east", ylabel="north")


if __name__ == "__main__":
    main()
