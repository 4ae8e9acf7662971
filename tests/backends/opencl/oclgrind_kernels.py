"""Kernels for Oclgrind to watch, run as `oclgrind python oclgrind_kernels.py NAME`. Each checks its own result."""

import sys

import numpy as np

import anabranch as ab

TABLE = np.array([0.5, -np.inf, 3.0], np.float32)


def blur(image, flags, out):
    i, j = ab.index()
    h, w = image.shape
    window = ab.private(3, np.int32)
    for k in range(3):
        window[k] = image[i, (j + k - 1) % w]
    out[i, j] = window[0] + window[1] + window[2] + TABLE[2 * (i // h + (j & 1))]
    flags[i, j] = image[i, j] > 9


def reverse_and_sum(x, at, out):
    t = ab.local_index()
    row = ab.shared(6, np.float32)
    for turn in range(at.shape[0] // 6):
        row[t] = x[at[6 * turn + t]]
        ab.barrier()
        out[ab.index()] += ab.group_cumsum(row[5 - t]) + ab.group_max(np.int64(t))


def accumulate(counts, floats, doubles):
    i = ab.index()
    ab.atomic_add(counts, i % 2, 1)
    ab.atomic_add(floats, 0, 0.5)
    ab.atomic_max(doubles, 0, i)


def sound():
    image = np.arange(35, dtype=np.uint8).reshape(5, 7)
    flags, out = np.zeros((5, 7), bool), ab.zeros((7, 5), np.float32).T
    ab.kernel(blur)[5, 7](image, flags, out)
    expected = sum(np.roll(image, shift, 1) for shift in (-1, 0, 1)) + TABLE[np.arange(7) % 2 * 2]
    assert (out.numpy() == expected).all()
    assert (flags == (image > 9)).all()

    x, sums, grouped = np.arange(6, dtype=np.float32), np.zeros(12, np.float32), ab.kernel(group=6)(reverse_and_sum)
    grouped[12](x, np.arange(18) % 6, sums)
    assert (sums == np.tile(3 * (x[::-1].cumsum() + 5), 2)).all()

    totals = np.zeros(2, np.int32), np.zeros(1, np.float32), np.zeros(1)
    ab.kernel(accumulate)[70](*totals)
    assert np.concatenate(totals).tolist() == [35, 35, 35, 69]

    # Faulting launches must be as free of bad addresses, races and parted groups as any other.
    for launch, args in (
        (ab.kernel(blur)[6, 7], (image, flags, out)),
        (grouped[12], (x, np.where(np.arange(18) == 8, 2**20, 0), sums)),
        (grouped[18], (x, np.arange(18) % 6, sums)),
    ):
        try:
            launch(*args)
        except IndexError:
            continue
        raise AssertionError("it did not fault")


def racing():
    @ab.kernel(group=4)
    def no_barrier(out):
        row = ab.shared(4, np.int64)
        row[ab.local_index()] = ab.index()
        out[ab.index()] = row[3 - ab.local_index()]

    no_barrier[4](np.zeros(4))


def straying():
    @ab.kernel(checked=False)
    def far_away(out):
        out[ab.index() + 2**20] = 1

    far_away[1](np.zeros(4))


if __name__ == "__main__":
    with ab.device("opencl") as device:
        assert "Oclgrind" in device.name, device.name
        globals()[sys.argv[1]]()
