import numpy as np
import pytest
from example_rig import load
from skimage.transform import iradon

tomography = load("tomography")


@pytest.mark.parametrize(("size", "angles"), [(64, 90), (75, 31)])
def test_it_matches_scikit_image(device, size, angles):
    sinogram = tomography.scan_phantom(size, angles)
    assert np.abs(tomography.reconstruct(sinogram) - iradon(sinogram)).max() < 2e-5


def test_detectors_at_the_edge_count_too(device):
    sinogram = np.random.default_rng(0).random((40, 16))
    assert np.abs(tomography.reconstruct(sinogram) - iradon(sinogram)).max() < 2e-5


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 1)])
def test_the_smallest_sinograms(device, shape):
    assert np.isfinite(tomography.reconstruct(np.ones(shape, ">u2"))).all()
