"""Reconstruct a slice from its X-ray projections, by filtered back-projection.

    python tomography.py [SINOGRAM.npy] [--output FILE] [--device SPEC]

A sinogram has a row for each detector, and a column for each of evenly spaced angles from 0 up to 180 degrees.
With none, it scans scikit-image's Shepp-Logan phantom.
"""

import math
from tokenize import TokenError

import numpy as np
from common import Parser

import anabranch as ab

MARGIN = 2
"""A ray through the edge of the slice falls just past the last detector."""


@ab.kernel(float_type=ab.float32)
def ramp_filter(views, filtered):
    """Convolve each view with the Ram-Lak kernel, which is zero at every even distance."""
    view, column = ab.index()
    detectors, middle = views.shape[1], column - MARGIN
    total = 0.5 * views[view, middle] if 0 <= middle < detectors else 0.0
    for distance in range(1, detectors + MARGIN, 2):
        weight = 2 / (math.pi * distance) ** 2
        for at in (middle - distance, middle + distance):
            if 0 <= at < detectors:
                total -= weight * views[view, at]
    filtered[view, column] = total


@ab.kernel(float_type=ab.float32)
def back_project(filtered, cosines, sines, image):
    """Each pixel adds up the rays that pass through it. Only the circle that every view sees is kept."""
    i, j = ab.index()
    radius = len(image) // 2
    x, y = j - radius, radius - i
    total = 0.0
    if x * x + y * y <= radius * radius:
        for view in range(len(filtered)):
            position = x * cosines[view] + y * sines[view] + (radius + MARGIN)
            left = int(position)
            share = position - left
            total += (1 - share) * filtered[view, left] + share * filtered[view, left + 1]
    image[i, j] = total * math.pi / (2 * len(filtered))


def reconstruct(sinogram):
    detectors, count = sinogram.shape
    angles = np.linspace(0, np.pi, count, endpoint=False)
    views, cosines, sines = (ab.asarray(each, ab.float32) for each in (sinogram.T, np.cos(angles), np.sin(angles)))
    filtered = ab.empty((count, detectors + 2 * MARGIN), ab.float32)
    image = ab.empty((detectors, detectors), ab.float32)
    ramp_filter[filtered.shape](views, filtered)
    back_project[image.shape](filtered, cosines, sines, image)
    return image.numpy()


def scan_phantom(size, angles):
    from skimage import data, transform

    phantom = transform.resize(data.shepp_logan_phantom(), (size, size), order=0)
    return transform.radon(phantom, np.linspace(0, 180, angles, endpoint=False))


def read(path):
    with open(path, "rb") as file:
        if file.read(6) != np.lib.format.MAGIC_PREFIX:
            raise ValueError("it is not a .npy file, as np.save writes")
        file.seek(0)
        try:
            sinogram = np.load(file)
        except (SyntaxError, TokenError):
            raise ValueError("its header is damaged") from None
    if sinogram.ndim != 2 or not sinogram.size or sinogram.dtype.kind not in "iuf":
        raise ValueError(f"a sinogram is a 2-D array of real numbers, not {sinogram.dtype} of shape {sinogram.shape}")
    if not (np.abs(sinogram.astype(float)) < 1e30).all():
        raise ValueError("it has values that are NaN, infinite or too large for float32")
    return sinogram


def main(arguments=None):
    parser = Parser("tomography", __doc__)
    parser.add_argument("sinogram", nargs="?", help="as np.save writes it")
    parser.add_number("--size", 400, 64, 4096, "of the phantom, in pixels")
    parser.add_number("--angles", 360, 1, 10_000, "from which the phantom is scanned")
    options = parser.parse_args(arguments)
    with parser.running(options) as (left, right):
        if options.sinogram is None:
            sinogram = scan_phantom(options.size, options.angles)
        else:
            with parser.attempt(f"read {options.sinogram}"):
                sinogram = read(options.sinogram)
        image = reconstruct(sinogram)
        print(f"Reconstructed {len(image)} x {len(image)} pixels from {sinogram.shape[1]} angles.")
        left.imshow(sinogram, "gray", aspect="auto", extent=(0, 180, len(sinogram), 0))
        left.set(title="Sinogram", xlabel="angle (degrees)", ylabel="detector")
        right.figure.colorbar(right.imshow(image, "gray"))
        right.set(title="Reconstruction")


if __name__ == "__main__":
    main()
