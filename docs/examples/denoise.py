"""Remove noise from a photograph with a bilateral filter, which smooths flat areas and keeps edges.

    python denoise.py [PHOTO] [--output FILE] [--device SPEC]

It needs Pillow. With no PHOTO, it adds noise to the astronaut that scikit-image ships, and removes it again.
"""

import argparse
import importlib.resources
import math
import os
import sys
import time
from pathlib import Path

import numpy as np

import anabranch as ab

SAMPLE_NOISE = 0.06


def pixel(planes, i, j, colour):
    """Red, green and blue, or grey and two zeros. Past an edge, the edge's pixels repeat."""
    i = min(max(i, 0), planes.shape[1] - 1)
    j = min(max(j, 0), planes.shape[2] - 1)
    if colour:
        return planes[0, i, j], planes[1, i, j], planes[2, i, j]
    return planes[0, i, j], 0.0, 0.0


@ab.kernel(float_type=ab.float32)
def bilateral(planes, out, radius, space_falloff, tone_falloff, colour: ab.Const[bool]):
    """Each pixel becomes a mean of its neighbours, weighted by how near they are in place and in tone."""
    i, j = ab.index()
    r0, g0, b0 = pixel(planes, i, j, colour)
    red, green, blue, total = 0.0, 0.0, 0.0, 0.0
    for di in range(-radius, radius + 1):
        for dj in range(-radius, radius + 1):
            r, g, b = pixel(planes, i + di, j + dj, colour)
            tone = (r - r0) ** 2 + (g - g0) ** 2 + (b - b0) ** 2
            weight = math.exp(-space_falloff * (di * di + dj * dj) - tone_falloff * tone)
            red += weight * r
            green += weight * g
            blue += weight * b
            total += weight
    out[0, i, j] = red / total
    if colour:
        out[1, i, j] = green / total
        out[2, i, j] = blue / total


def denoise(image, *, radius=4, strength=0.12, device=None):
    """Filter an image of shape (height, width) or (height, width, 3), with values from 0 to 1."""
    # With a plane for each channel, neighbouring items read neighbouring memory.
    planes = ab.asarray(np.moveaxis(np.atleast_3d(image), -1, 0), ab.float32, device=device)
    out = ab.empty_like(planes)
    channels, height, width = planes.shape
    space_falloff = 2 / radius**2
    tone_falloff = 0.5 / (channels * strength**2)
    bilateral[height, width](planes, out, radius, space_falloff, tone_falloff, colour=channels == 3)
    return np.moveaxis(out.numpy(), 0, -1).reshape(image.shape)


def read(path):
    """The tones from 0 to 1, the alpha channel or None, and the integer type to write them back in."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise ValueError(error) from None
    if picture.mode.startswith("I;16"):
        return np.asarray(picture) / 65535, None, np.uint16
    if picture.mode in ("I", "F"):
        raise ValueError("it has neither 8 nor 16 bits for each channel")
    alpha = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else None
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    opaque = picture if alpha is None else picture.convert(mode + "A")
    return np.asarray(opaque.convert(mode)) / 255, alpha, np.uint8


def read_sample():
    image, alpha, depth = read(importlib.resources.files("skimage") / "data" / "astronaut.png")
    return np.clip(image + np.random.default_rng(0).normal(0, SAMPLE_NOISE, image.shape), 0, 1), alpha, depth


def write(path, image, alpha, depth):
    from PIL import Image

    picture = Image.fromarray(np.rint(np.clip(image, 0, 1) * np.iinfo(depth).max).astype(depth))
    if alpha is not None:
        picture.putalpha(alpha)
    # Saving can fail halfway, which must not cost the user a file that was already there.
    partial = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        picture.save(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def attempt(what, action, *args, **options):
    """Do one step, or leave with one line that says why it failed."""
    try:
        return action(*args, **options)
    except ab.Error as error:
        reason = error.message
    except ModuleNotFoundError as error:
        reason = f"{error}; run `pip install pillow scikit-image`"
    except (OSError, ValueError, KeyError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    sys.exit(f"denoise: cannot {what}: {' '.join(reason.split())}")


class Parser(argparse.ArgumentParser):
    def error(self, message):
        self.exit(2, f"denoise: {message}\n")


def parse():
    parser = Parser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", nargs="?", type=Path, help="grey or colour, in any format that Pillow reads")
    parser.add_argument("-o", "--output", type=Path, default="denoised.png", help="default: %(default)s")
    parser.add_argument("--device", help="cpu, opencl, ...; `anabranch devices` lists them")
    parser.add_argument("--radius", type=int, default=4, help="of the neighbourhood, in pixels; default: %(default)s")
    parser.add_argument("--strength", type=float, default=0.12, help="about twice the noise; default: %(default)s")
    options = parser.parse_args()
    if not 1 <= options.radius <= 100:
        parser.error("--radius must be from 1 to 100")
    if not 0.001 <= options.strength <= 10:
        parser.error("--strength must be from 0.001 to 10")
    if options.photo and options.photo.resolve() == options.output.resolve():
        parser.error("the output would overwrite the photograph; choose another with --output")
    return options


def main():
    options = parse()
    device = attempt("use the device", ab.device, options.device) if options.device else None
    if options.photo:
        image, alpha, depth = attempt(f"read {options.photo}", read, options.photo)
    else:
        image, alpha, depth = attempt("read the sample photograph", read_sample)
    start = time.perf_counter()
    result = attempt("filter", denoise, image, radius=options.radius, strength=options.strength, device=device)
    seconds = time.perf_counter() - start
    attempt(f"write {options.output}", write, options.output, result, alpha, depth)
    size = f"{image.shape[1]} x {image.shape[0]}"
    print(f"Wrote {options.output}: {size} pixels on {device or ab.current_device()} in {seconds:.2f} s, with set-up.")


if __name__ == "__main__":
    main()
